/* A busy system: many processes hand a few tokens to one another through pipes. Usage: busy HANDOVERS */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORKERS 48
#define TOKENS 6

static int pipes[WORKERS][2], finished[2];

static void work(int number)
{
	char name[16];
	long left;

	snprintf(name, sizeof name, "worker%d", number);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	srand(number);
	while (read(pipes[number][0], &left, sizeof left) > 0) {
		int next = --left ? pipes[rand() % WORKERS][1] : finished[1];

		if (write(next, &left, sizeof left) < 0)
			break;
	}
	exit(1);
}

int main(int count, char **arguments)
{
	long left = count > 1 ? atol(arguments[1]) / TOKENS : 0;

	if (left < 1 || pipe(finished))
		return 2;
	for (int i = 0; i < WORKERS; i++)
		if (pipe(pipes[i]))
			return 1;
	for (int i = 0; i < WORKERS; i++)
		if (!fork())
			work(i);
	for (int i = 0; i < TOKENS; i++)
		if (write(pipes[i][1], &left, sizeof left) < 0)
			return 1;
	for (int i = 0; i < TOKENS; i++)
		if (read(finished[0], &left, sizeof left) < 0)
			return 1;
	return 0;
}
