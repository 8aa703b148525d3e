// Each second it holds 16 MiB for a moment, and leaks 100 blocks of 1,000 bytes.
// As daemons do, it forks, closes every descriptor, blocks all signals and gives up root.
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define NOBODY 65534

static void *frames[64];

__attribute__((noinline)) static void take_frames(void) {
  for (int i = 0; i < 64; i++) {
    frames[i] = malloc(262144);
    KEEP(frames[i]);
  }
}

__attribute__((noinline)) static void forget_sessions(void) {
  for (int i = 0; i < 100; i++) KEEP(malloc(1000));
}

int main(void) {
  if (daemon(0, 0) != 0) return 1;
  for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  if (setgid(NOBODY) != 0 || setuid(NOBODY) != 0) return 1;

  const struct timespec second = {.tv_sec = 1};
  while (sigtimedwait(&all, NULL, &second) != SIGTERM) {
    take_frames();
    for (int i = 0; i < 64; i++) free(frames[i]);
    forget_sessions();
  }
  return 0;
}
