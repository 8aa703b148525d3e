/* SPDX-License-Identifier: MIT */
/* Crashes for which the kernel calls no core handler, as of a daemon that has changed its user. */
#include "blackbox.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <signal.h>
#include <stddef.h>
#include <sys/socket.h>

#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define EXIT_EVENT 0x80000000u
#define SIGNAL_BITS 0x7f

int listen_for_exits(void)
{
    /* We are woken only for what a signal has ended. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, what)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(EXIT_EVENT), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.exit.exit_code)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, htonl(SIGNAL_BITS), 0, 1),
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

/* The event has no subject yet. */
bool next_crash(int fd, struct event *event)
{
    char message[EVENT_OFFSET + sizeof(struct proc_event)];
    struct proc_event ended;

    while (recv(fd, message, sizeof message, 0) == sizeof message) {
        memcpy(&ended, message + EVENT_OFFSET, sizeof ended);
        *event = event_of("crash", "");
        event->pid = ended.event_data.exit.process_tgid;
        event->signal = ended.event_data.exit.exit_code & SIGNAL_BITS;
        if (event->pid == ended.event_data.exit.process_pid && is_a_crash(event->signal))
            return true;
    }
    return false;
}
