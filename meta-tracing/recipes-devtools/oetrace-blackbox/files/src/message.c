/* SPDX-License-Identifier: MIT */
/* How the core handler and the commands tell the daemon of an event. Only root may. */
#include "blackbox.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

enum { MOST_WAITING = 8, LARGEST_CORE = 2048 * KIB };

static const struct sockaddr_un address = {AF_UNIX, RUN_DIRECTORY "/socket"};

union descriptor {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

struct event event_of(const char *kind, const char *subject)
{
    struct event event = {.at = now()};

    snprintf(event.kind, sizeof event.kind, "%s", kind);
    snprintf(event.subject, sizeof event.subject, "%s", subject);
    make_printable(event.subject);
    return event;
}

int listen_for_events(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    unlink(address.sun_path);
    return bind(fd, (const struct sockaddr *)&address, sizeof address) || listen(fd, MOST_WAITING) ? -1 : fd;
}

/* Returns the connection, on which the answer comes. A crash never waits for its turn. */
int send_event(const struct event *event, const struct buffer *core)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (core ? SOCK_NONBLOCK : 0), 0);
    int file = core && core->size ? memfd_create("core", MFD_CLOEXEC) : -1;
    struct iovec content = {(void *)event, sizeof *event};
    struct msghdr message = {.msg_iov = &content, .msg_iovlen = 1};
    union descriptor attached = {{.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};

    if (file >= 0 && write_all(file, core->data, core->size) && !lseek(file, 0, SEEK_SET)) {
        memcpy(CMSG_DATA(&attached.header), &file, sizeof file);
        message.msg_control = &attached;
        message.msg_controllen = sizeof attached;
    }
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) || sendmsg(fd, &message, MSG_NOSIGNAL) < 0) {
        close(fd);
        fd = -1;
    }
    if (file >= 0)
        close(file);
    return fd;
}

/* Returns the connection, or -1 once nobody waits. The event has no kind if the sender gave up. */
int receive_event(int listener, struct event *event, struct buffer *core)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC), file;
    struct timeval patience = {.tv_sec = 2};
    union descriptor attached;
    struct iovec content = {event, sizeof *event};
    struct msghdr message = {
        .msg_iov = &content, .msg_iovlen = 1, .msg_control = &attached, .msg_controllen = sizeof attached};

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (recvmsg(fd, &message, MSG_CMSG_CLOEXEC) != sizeof *event) {
        *event->kind = 0;
    } else if (CMSG_FIRSTHDR(&message)) {
        memcpy(&file, CMSG_DATA(&attached.header), sizeof file);
        add_from(core, file, LARGEST_CORE);
        close(file);
    }
    return fd;
}
