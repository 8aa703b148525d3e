// SPDX-License-Identifier: MIT
// Stacks that are hard to unwind. Each mode spins for a while below a chain of calls that the tests know.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa)) static
// Stops the call before it from becoming a tail call, and keeps a variable in memory.
#define KEEP(x) __asm__ volatile("" : : "r"(x) : "memory")

static volatile sig_atomic_t handled;

// Long enough for about 50 samples on a fast host, so that a single odd one is within what the tests allow.
FRAME void spin(void)
{
	for (unsigned i = 0; i < 160000000; i++)
		KEEP(i);
}

FRAME void on_signal(int number)
{
	spin();
	handled = number;
}

FRAME void interrupted(void)
{
	while (!handled)
		;
}

FRAME void run_signal(int flags)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags };
	struct itimerval soon = { .it_value.tv_usec = 50000 };

	handled = 0;
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &soon, NULL);
	interrupted();
	KEEP(0);
}

// Aligned beyond what the ABI gives, and of a size known only at run time: on x86-64 that takes DWARF expressions.
FRAME void realigned(int size)
{
	char aligned[64] __attribute__((aligned(128)));
	char *sized = alloca(size);

	KEEP(aligned);
	spin();
	KEEP(sized);
}

FRAME void run_frames(int size)
{
	char *sized = alloca(size);

	realigned(size);
	KEEP(sized);
}

FRAME void deep(int levels)
{
	char padding[1000] = { 1 }; // Written to, since the kernel copies no page that has never been touched.

	KEEP(padding);
	levels ? deep(levels - 1) : spin();
	KEEP(padding);
}

FRAME void *in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "worker; \"one\"");
	spin();
	KEEP(0);
	return unused;
}

FRAME void run_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 1500000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void in_child(char **command)
{
	spin();
	execv(command[0], command);
	exit(1);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "signal")) {
			run_signal(0);
			run_signal(SA_SIGINFO);
		} else if (!strcmp(argv[i], "frames")) {
			run_frames(100 + argc);
		} else if (!strcmp(argv[i], "deep")) {
			deep(20);
		} else if (!strcmp(argv[i], "clock")) {
			run_clock();
		} else if (!strcmp(argv[i], "thread")) {
			pthread_create(&thread, NULL, in_thread, NULL);
			pthread_join(thread, NULL);
		} else if (!strcmp(argv[i], "fork")) {
			if (!fork())
				in_child(argv + i + 1);
			return wait(NULL) < 0;
		}
	}
	return 0;
}
