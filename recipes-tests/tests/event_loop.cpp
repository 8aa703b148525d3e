// Works only where Qt calls it: in a timer's slot, and in an event that the slot posts.
#include <QCoreApplication>
#include <QTimer>

static volatile unsigned sum;

__attribute__((noinline)) static void redraw() {
  for (unsigned i = 0; i < 1500000; i++) sum += i * i;
}

__attribute__((noinline)) static void handle_message() {
  for (unsigned i = 0; i < 1500000; i++) sum ^= i * 7;
}

class Inbox : public QObject {
  void customEvent(QEvent *message) override {
    handle_message();
    message->accept();
  }
};

int main(int argc, char **argv) {
  QCoreApplication application(argc, argv);
  Inbox inbox;
  QTimer timer;
  int frames = 0;
  QObject::connect(&timer, &QTimer::timeout, [&] {
    redraw();
    QCoreApplication::postEvent(&inbox, new QEvent(QEvent::User));
    if (++frames == 60) application.quit();
  });
  timer.start(1);
  return application.exec();
}
