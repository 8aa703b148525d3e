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
#define FORK_EVENT 0x00000001u
#define EXIT_EVENT 0x80000000u
#define SIGNAL_BITS 0x7f
#define CORE_BIT 0x80

/* Of init's children. */
static struct failure {
    uint64_t at;
    int pid, status; /* As wait() gives it. */
    uint32_t service;
} failures[16];

/* A process has left /proc by the time that we learn of its end. A service is kept as the checksum of its name. */
static struct member {
    int pid;
    uint32_t service;
} members[512];

static uint32_t key_of(const char *service)
{
    return *service ? checksum(0, service, strlen(service)) : 0;
}

void note_service(int pid, const char *service)
{
    if (*service || members[pid % COUNT(members)].pid == pid)
        members[pid % COUNT(members)] = (struct member){pid, key_of(service)};
}

int listen_for_exits(void)
{
    /* We are woken only for a new child of init's, for one that has failed, and for what a signal has ended. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, what)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(FORK_EVENT), 0, 6),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.fork.child_pid)),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.fork.child_tgid)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 9), /* A new thread has its process's parent. */
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, event_data.fork.parent_tgid)),
        BPF_STMT(BPF_JMP | BPF_JA, 5),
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

static void note_failure(const struct proc_event *ended)
{
    static unsigned turn;
    int pid = ended->event_data.exit.process_tgid;
    struct member member = members[pid % COUNT(members)];

    /* Its time is on CLOCK_MONOTONIC, and so stands still in a suspend. */
    failures[turn++ % COUNT(failures)] = (struct failure){
        .at = now() - (monotonic_now() - ended->timestamp_ns),
        .pid = pid,
        .status = ended->event_data.exit.exit_code & ~CORE_BIT,
        .service = member.pid == pid ? member.service : 0,
    };
}

/* The event has no subject yet. */
bool next_crash(int fd, struct event *event)
{
    char message[EVENT_OFFSET + sizeof(struct proc_event)];
    struct proc_event told;

    while (recv(fd, message, sizeof message, 0) == sizeof message) {
        memcpy(&told, message + EVENT_OFFSET, sizeof told);
        *event = event_of("crash", "");
        if (told.what == FORK_EVENT) {
            service_of(told.event_data.fork.child_tgid, event->service, sizeof event->service);
            note_service(told.event_data.fork.child_tgid, event->service);
            continue;
        }
        if (told.event_data.exit.process_tgid != told.event_data.exit.process_pid)
            continue;
        if (told.event_data.exit.parent_tgid == 1)
            note_failure(&told);
        event->pid = told.event_data.exit.process_tgid;
        event->signal = told.event_data.exit.exit_code & SIGNAL_BITS;
        if (is_a_crash(event->signal))
            return true;
    }
    return false;
}

/* The last failure of that service before that time, if all of its failures in the last seconds agree. */
static const struct failure *failure_of(uint32_t service, uint64_t at)
{
    const struct failure *last = NULL;

    for (const struct failure *one = failures; one < failures + COUNT(failures); one++) {
        if (!one->at || one->service != service || one->at > at || one->at + 3 * SECOND < at)
            continue;
        if (last && last->status != one->status)
            return NULL;
        last = !last || one->at > last->at ? one : last;
    }
    return last;
}

/* systemd does not tell which process failed, and a quick restart makes it forget how. */
void fill_in_failure(struct event *service)
{
    static const char *const names[SIGNAL_BITS + 1] = {
        [SIGILL] = "ILL",   [SIGTRAP] = "TRAP", [SIGABRT] = "ABRT", [SIGBUS] = "BUS",
        [SIGFPE] = "FPE",   [SIGKILL] = "KILL", [SIGSEGV] = "SEGV", [SIGSYS] = "SYS",
    };
    const struct failure *own = failure_of(key_of(service->subject), service->at);
    /* One that ended as soon as it had started is in no known service. */
    const struct failure *failure = own ? own : failure_of(0, service->at);

    if (own)
        service->pid = own->pid;
    if (!failure || strcmp(service->result, "success"))
        return;
    if (names[failure->status & SIGNAL_BITS]) {
        strcpy(service->result, "signal");
        strcpy(service->status, names[failure->status & SIGNAL_BITS]);
    } else if (failure->status >> 8) {
        strcpy(service->result, "exit-code");
        snprintf(service->status, sizeof service->status, "%d", failure->status >> 8);
    }
}
