// Three jobs that time themselves. Under QEMU's instruction counting, a nanosecond is an instruction.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) do { if (!(condition)) { perror(#condition); exit(1); } } while (0)
enum { BLOCK = 4096, BLOCKS_IN_A_FILE = 4, FILES = 200 };

static int compare(const void *a, const void *b) { return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b); }

static void sort_numbers(void)
{
	for (int round = 0; round < 120; round++) {
		int *numbers = malloc(20000 * sizeof *numbers);
		for (int i = 0; i < 20000; i++)
			numbers[i] = rand();
		qsort(numbers, 20000, sizeof *numbers, compare);
		free(numbers);
	}
}

// Writes, reads and deletes small files, and never waits for the disk: that time would be the host's.
static void churn_files(void)
{
	char name[32];
	for (int round = 0; round < 12; round++)
		for (int step = 0; step < 3; step++)
			for (int file = 0; file < FILES; file++) {
				snprintf(name, sizeof name, "file-%d", file);
				if (step == 2) {
					CHECK(unlink(name) == 0);
					continue;
				}
				int descriptor = open(name, step ? O_RDONLY : O_WRONLY | O_CREAT, 0600);
				char *buffer = calloc(1, BLOCK);
				for (int block = 0; block < BLOCKS_IN_A_FILE; block++)
					CHECK((step ? read(descriptor, buffer, BLOCK) : write(descriptor, buffer, BLOCK)) == BLOCK);
				free(buffer);
				close(descriptor);
			}
}

// Nothing but wake-ups and context switches: the worst case for a scheduling trace.
static void ping_pong(void)
{
	int there[2], back[2];
	char byte = 0;
	CHECK(pipe(there) == 0 && pipe(back) == 0);
	int is_parent = fork() > 0;
	for (int i = 0; i < 5000; i++)
		CHECK(is_parent ? write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1
				: read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
	if (!is_parent)
		_exit(0);
	wait(NULL);
}

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	void (*jobs[])(void) = { sort_numbers, churn_files, ping_pong };
	CHECK(argc == 2 && chdir(argv[1]) == 0);
	for (int job = 0; job < 3; job++) {
		long long start = now();
		jobs[job]();
		printf("%lld\n", now() - start);
		fflush(stdout);
	}
}
