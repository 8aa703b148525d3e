// SPDX-License-Identifier: MIT
// crasher null|abort|overflow|handler|wild|backtrace|freed. Tests assert on the line numbers.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

#define OWN_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

struct sensor {
    long id;
    volatile int level;
};

static struct sensor *volatile unplugged;
static void (*volatile callback)(void);
static volatile int result, has_run_on;

static inline __attribute__((always_inline)) void read_level(struct sensor *sensor)
{
    result = 0;
    result = sensor->level;
}

static OWN_FRAME void poll_sensor(struct sensor *sensor)
{
    read_level(sensor);
    result *= 3;
}

static OWN_FRAME void *check_limits(void *unused)
{
    usleep(300000);
    if (!unplugged)
        abort();
    return unused;
}

static OWN_FRAME void descend(int depth)
{
    volatile char scratch[200];

    scratch[0] = depth;
    if (depth >= 0)
        descend(depth + 1);
    result = scratch[0];
}

static OWN_FRAME void on_alarm(int number)
{
    poll_sensor(unplugged);
    result = number;
}

// The handler has a stack of its own, as those of crash reporters do.
static OWN_FRAME void await_alarm(void)
{
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK};

    sigaltstack(&stack, NULL);
    sigaction(SIGALRM, &action, NULL);
    ualarm(100000, 0);
    while (!has_run_on)
        ;
}

static OWN_FRAME void notify(void)
{
    callback();
}

static OWN_FRAME void print_stack(void)
{
#ifdef __GLIBC__
    void *frames[16];

    backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
#endif
}

static OWN_FRAME void release(struct sensor *sensor)
{
    free(sensor);
}

OWN_FRAME int main(int argc, char **argv)
{
    const char *how = argc == 2 ? argv[1] : "";
    struct sensor *sensor = calloc(1, sizeof *sensor);
    pthread_t checker;

    if (!strcmp(how, "null"))
        poll_sensor(unplugged);
    if (!strcmp(how, "abort") && !pthread_create(&checker, NULL, check_limits, NULL))
        pthread_join(checker, NULL);
    if (!strcmp(how, "overflow"))
        descend(0);
    if (!strcmp(how, "handler"))
        await_alarm();
    if (!strcmp(how, "wild"))
        notify();
    if (!strcmp(how, "backtrace"))
        print_stack();
    release(sensor);
    if (!strcmp(how, "freed"))
        poll_sensor(sensor);
    return 0;
}
