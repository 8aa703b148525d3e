// Each command plants one fault. recipes-tests/tests/test_questions.py knows the answers.
#define _GNU_SOURCE
#include <fcntl.h>
#include <oetrace/marker.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Keeps a function, its parameters and its callers' frames as they are written.
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static sem_t go;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER, config_lock = PTHREAD_MUTEX_INITIALIZER;

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void spin_ms(double length) {
  for (double end = now_ms() + length; now_ms() < end;) {
  }
}

// A priority above 0 is a real-time one, on the first processor.
static void become(const char *name, int priority) {
  cpu_set_t first;
  CPU_ZERO(&first);
  CPU_SET(0, &first);
  pthread_setname_np(pthread_self(), name);
  if (priority && (sched_setaffinity(0, sizeof first, &first) ||
                   pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = priority})))
    abort();
}

static pthread_t start(void *(*function)(void *)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, NULL)) abort();
  return thread;
}

static void *logger(void *unused) {
  become("logger", 80);
  sem_wait(&go);
  spin_ms(73);
  return unused;
}

// In the 31st cycle a more urgent thread takes the processor for 73 ms.
static void preempt(int cycles) {
  start(logger);
  usleep(200000);
  become("control", 50);
  for (int cycle = 0; cycle < cycles; cycle++) {
    oetrace_begin("cycle");
    oetrace_counter("cycle number", cycle);
    if (cycle == 30) sem_post(&go);
    spin_ms(1);
    oetrace_end();
    if (cycle == 30) oetrace_instant("missed [*] $(reboot) \"deadline\"");
    usleep(9000);
  }
}

static void *housekeeping(void *unused) {
  become("housekeeping", 10);
  pthread_mutex_lock(&config_lock);
  sem_post(&go);
  spin_ms(20);
  pthread_mutex_unlock(&config_lock);
  return unused;
}

static sem_t telemetry_due;

static void *telemetry(void *unused) {
  become("telemetry", 50);
  sem_wait(&telemetry_due);
  spin_ms(150);
  return unused;
}

static void invert(void) {
  start(telemetry);
  usleep(200000);
  become("control", 80);
  start(housekeeping);
  sem_wait(&go);
  sem_post(&telemetry_due);
  pthread_mutex_lock(&config_lock);
}

APART static void look_up(void) {
  pthread_mutex_lock(&cache_lock);
  pthread_mutex_unlock(&cache_lock);
}

APART static void refresh_cache(int readers) {
  pthread_mutex_lock(&cache_lock);
  while (readers--) sem_post(&go);
  usleep(50000);
  pthread_mutex_unlock(&cache_lock);
}

static void *reader(void *unused) {
  become("reader", 0);
  while (sem_wait(&go) == 0) look_up();
  return unused;
}

static void *pool(void *unused) {
  become("pool", 0);
  pause();
  return unused;
}

static inline __attribute__((always_inline)) unsigned scramble(unsigned value) {
  return value * value % 65521 * value % 32749 * value % 16381 + 12345; // The hot line.
}

APART static void compute(int rounds) {
  unsigned value = 1;
  for (int step = 0; step < 1000; step++) KEEP(step);
  for (long step = 0; step < rounds * 100000L; step++) {
    value = scramble(value); // Its caller.
    KEEP(value);
  }
}

// The idle threads wait longest, and are not the answer.
static void contend(int rounds) {
  for (int count = 0; count < 8; count++) start(pool);
  for (int count = 0; count < 4; count++) start(reader);
  while (rounds--) {
    refresh_cache(4);
    compute(5);
    usleep(10000);
  }
}

APART static int handle_request(int id, size_t len, const char *kind, long long offset, double weight) {
  if (id == 137) usleep(80000);
  return id + len + kind[0] + offset + weight;
}

APART static void retry_request(int id) { handle_request(id, 4096, "retry", -5000000000, 1); }

static void serve(void) {
  for (int id = 0; id < 200; id++) {
    if (id == 137)
      retry_request(id);
    else
      handle_request(id, 64, "first", id, 1);
  }
}

APART static void commit(int file) {
  static char page[4096];
  if (pwrite(file, page, sizeof page, 0) < 0 || fsync(file)) abort();
}

static void store(const char *slow_path) {
  int quick = open("/dev/null", O_WRONLY), slow = open(slow_path, O_WRONLY);
  for (int count = 0; count < 20; count++) {
    if (write(quick, "log", 3) < 0) abort();
    commit(slow);
  }
}

APART static void lock_both(pthread_mutex_t *first, pthread_mutex_t *second) {
  pthread_mutex_lock(first);
  usleep(500000);
  pthread_mutex_lock(second);
}

static void *reloader(void *unused) {
  become("reloader", 0);
  lock_both(&config_lock, &cache_lock);
  return unused;
}

static void hang(void) {
  start(pool);
  start(reloader);
  lock_both(&cache_lock, &config_lock);
}

APART static void forget_session(void) { KEEP(malloc(1000)); }

APART static void use_buffer(void) {
  void *buffer = calloc(4, 1024);
  KEEP(buffer);
  buffer = realloc(buffer, 50000);
  KEEP(buffer);
  free(buffer);
}

static void leak(void) {
  for (;;) {
    forget_session();
    use_buffer();
    usleep(20000);
  }
}

int main(int count, char **words) {
  const char *command = count > 1 ? words[1] : "", *argument = count > 2 ? words[2] : "0";
  if (!strcmp(command, "preempt"))
    preempt(atoi(argument));
  else if (!strcmp(command, "invert"))
    invert();
  else if (!strcmp(command, "contend"))
    contend(atoi(argument));
  else if (!strcmp(command, "compute"))
    compute(atoi(argument));
  else if (!strcmp(command, "serve"))
    serve();
  else if (!strcmp(command, "store"))
    store(argument);
  else if (!strcmp(command, "hang"))
    hang();
  else if (!strcmp(command, "leak"))
    leak();
  else
    return 2;
  return 0;
}
