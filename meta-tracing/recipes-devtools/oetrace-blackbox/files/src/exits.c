/* SPDX-License-Identifier: MIT */
/* Crashes for which the kernel calls no core handler, and the statuses of init's children. */
#include "blackbox.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <signal.h>
#include <stddef.h>
#include <sys/socket.h>
#include <time.h>

#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define EXIT_EVENT 0x80000000u
#define SIGNAL_BITS 0x7f
#define CORE_BIT 0x80

static struct {
    uint64_t at;
    int status; /* As wait() gives it. */
} failures[16];

int listen_for_exits(void)
{
    /* We are woken only for what a signal has ended, and for a child of init's that has failed. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, what)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(EXIT_EVENT), 0, 6),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.exit.exit_code)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, htonl(SIGNAL_BITS), 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.exit.parent_tgid)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(1), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {COUNT(steps), steps};
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    uint32_t operation = PROC_CN_MCAST_LISTEN;
    struct nlmsghdr header = {.nlmsg_len = EVENT_OFFSET + sizeof operation, .nlmsg_type = NLMSG_DONE};
    struct cn_msg to = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof operation};
    struct buffer request = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    int room = 512 * KIB; /* For the crashes of a loop, while we write an incident. */

    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
    add(&request, &header, sizeof header);
    add(&request, &to, sizeof to);
    add(&request, &operation, sizeof operation);
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) ||
        bind(fd, (struct sockaddr *)&address, sizeof address) || !write_all(fd, request.data, request.size)) {
        close(fd);
        fd = -1;
    }
    release(&request);
    return fd;
}

/* Not SIGQUIT, which users send to end a program. */
static bool is_a_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGTRAP || signal == SIGSYS;
}

static uint64_t monotonic_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* The event has no subject yet. */
bool next_crash(int fd, struct event *event)
{
    char message[EVENT_OFFSET + sizeof(struct proc_event)];
    struct proc_event ended;
    static unsigned turn;

    while (recv(fd, message, sizeof message, 0) == sizeof message) {
        memcpy(&ended, message + EVENT_OFFSET, sizeof ended);
        *event = event_of("crash", "");
        event->pid = ended.event_data.exit.process_tgid;
        event->signal = ended.event_data.exit.exit_code & SIGNAL_BITS;
        if (ended.event_data.exit.parent_tgid == 1) {
            /* Its time is on CLOCK_MONOTONIC, and so stands still in a suspend. */
            failures[turn % COUNT(failures)].at = now() - (monotonic_now() - ended.timestamp_ns);
            failures[turn++ % COUNT(failures)].status = ended.event_data.exit.exit_code & ~CORE_BIT;
        }
        if (event->pid == ended.event_data.exit.process_pid && is_a_crash(event->signal))
            return true;
    }
    return false;
}

/* A quick restart makes systemd forget a failure before it tells of it. Init's last children then say, if they agree. */
void fill_in_result(struct event *service)
{
    static const char *const names[SIGNAL_BITS + 1] = {
        [SIGILL] = "ILL",   [SIGTRAP] = "TRAP", [SIGABRT] = "ABRT", [SIGBUS] = "BUS",
        [SIGFPE] = "FPE",   [SIGKILL] = "KILL", [SIGSEGV] = "SEGV", [SIGSYS] = "SYS",
    };
    int status = 0;

    if (strcmp(service->result, "success"))
        return;
    for (size_t i = 0; i < COUNT(failures); i++) {
        if (!failures[i].at || failures[i].at > service->at || failures[i].at + 3 * SECOND < service->at)
            continue;
        if (status && status != failures[i].status)
            return;
        status = failures[i].status;
    }
    if (names[status & SIGNAL_BITS]) {
        strcpy(service->result, "signal");
        strcpy(service->status, names[status & SIGNAL_BITS]);
    } else if (status >> 8) {
        strcpy(service->result, "exit-code");
        snprintf(service->status, sizeof service->status, "%d", status >> 8);
    }
}
