/* Has a secret wherever a careless cutter would take one from, and then crashes in the way that it is told. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK = 1 << 16, HEAP = 1 << 20 };
static char global[4096];

static char *filled(char *place, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile char *)place)[i] = "rdbqds.."[i % 8] + 1; /* "secret//", which is thus in no file. */
    return place;
}

static __attribute__((noinline)) void crash(void)
{
    *(volatile int *)8 = 0;
}

static void *in_a_thread(void *unused)
{
    crash();
    return unused;
}

static void pass_on(int signal)
{
    raise(signal);
    _exit(1);
}

int main(int count, char **arguments)
{
    /* One mapping: a guard page, a stack, and the heap right above it. */
    char *stack = (char *)mmap(NULL, 4096 + STACK + HEAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    const char *how = arguments[count > 1];
    pthread_attr_t attributes;
    ucontext_t coroutine;
    pthread_t thread;

    mprotect(stack - 4096, 4096, PROT_NONE);
    filled(stack + STACK, HEAP);
    filled(malloc(4096), 4096);
    filled(global, sizeof global);
    if (!strcmp(how, "thread")) {
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stack, STACK);
        pthread_create(&thread, &attributes, in_a_thread, NULL);
        pthread_join(thread, NULL);
    }
    if (!strcmp(how, "coroutine") && !getcontext(&coroutine)) {
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
        makecontext(&coroutine, crash, 0);
        setcontext(&coroutine);
    }
    if (!strcmp(how, "handler")) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK}, NULL);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_ONSTACK | SA_RESETHAND | SA_NODEFER}, NULL);
    }
    if (!strcmp(how, "abort"))
        abort();
    crash();
    return 0;
}
