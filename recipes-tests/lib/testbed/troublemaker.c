/* Does what its name says. The tests copy it under each name. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "marker.h"

static void run_on_cpu_0(int priority)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(0, &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus) || sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority}))
        exit(2);
}

int main(int count, char **arguments)
{
    const char *name = basename(arguments[0]);

    if (!strcmp(name, "feeder")) {
        int watchdog = open("/dev/watchdog", O_WRONLY);

        run_on_cpu_0(10);
        while (write(watchdog, ".", 1) == 1)
            usleep(300000);
        return 1;
    }
    if (!strcmp(name, "motord"))
        run_on_cpu_0(50);
    while (!strcmp(name, "motord") || !strcmp(name, "encoder"))
        continue;
    while (!strcmp(name, "tilecache"))
        *(char *volatile *)memset(malloc(1 << 20), 1, 1 << 20) = NULL;
    /* After a change of its user, the kernel dumps no core of a process. */
    if (!strcmp(name, "webd") && !setuid(65534))
        *(volatile int *)8 = 0;
    if (!strcmp(name, "gauged") && count == 2)
        oetrace_instant(arguments[1]);
    return 0;
}
