/* SPDX-License-Identifier: MIT */
/* The commands of oetrace-blackbox. */
#include "blackbox.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <syslog.h>

static const char usage[] = "usage: oetrace-blackbox save TEXT    make an incident, and wait until it is on the disk\n"
                            "       oetrace-blackbox start|stop   as a daemon\n"
                            "       oetrace-blackbox run          in the foreground\n";

/* The daemon answers only with why it has saved nothing. */
static int ask(const struct event *event)
{
    struct timeval patience = {.tv_sec = 60};
    char refusal[128] = "";
    int fd = send_event(event, NULL);

    if (fd < 0) {
        complain("%s", geteuid() ? "it needs root" : "it is not running");
        return 1;
    }
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    ssize_t size = read(fd, refusal, sizeof refusal - 1);
    if (size > 0)
        complain("this was only counted, since %s", refusal);
    if (size < 0)
        complain("no answer came: %m");
    return size != 0;
}

static const char *variable(const char *name)
{
    return getenv(name) ? getenv(name) : "";
}

/* systemd runs this as the OnFailure= of every service. */
static int tell_of_failure(const char *service)
{
    struct event event = event_of("service", service);

    snprintf(event.result, sizeof event.result, "%s", variable("MONITOR_SERVICE_RESULT"));
    snprintf(event.status, sizeof event.status, "%s", variable("MONITOR_EXIT_STATUS"));
    event.handler = getpid();
    return send_event(&event, NULL) < 0;
}

int main(int count, char **arguments)
{
    const char *command = count > 1 ? arguments[1] : "";

    openlog("oetrace-blackbox", LOG_PERROR, LOG_DAEMON);
    signal(SIGPIPE, SIG_IGN);
    if (!strcmp(command, "core") && count >= 5)
        return handle_core(arguments + 2);
    if (!strcmp(command, "failed") && count == 3)
        return tell_of_failure(arguments[2]);
    if ((!strcmp(command, "start") || !strcmp(command, "run")) && count == 2)
        return run_daemon(!strcmp(command, "start"));
    if ((!strcmp(command, "save") && count == 3) || (!strcmp(command, "stop") && count == 2)) {
        struct event event = count == 3 ? event_of("command", arguments[2]) : event_of("stop", "");

        event.handler = getpid();
        return ask(&event);
    }
    fputs(usage, stderr);
    return 2;
}
