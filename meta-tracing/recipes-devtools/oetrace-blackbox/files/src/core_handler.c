/* SPDX-License-Identifier: MIT */
/* The program in kernel.core_pattern. The pattern that was there before follows our arguments, and still holds. */
#include "blackbox.h"

#include <grp.h>
#include <signal.h>
#include <sys/wait.h>

#define CORE_PATTERN "/proc/sys/kernel/core_pattern"
/* The thread, whether it is dumpable, and RLIMIT_CORE. */
#define OUR_ARGUMENTS " core %I %d %c "

enum { LONGEST_PATTERN = 127, DUMPABLE = 1 };

static int memory = -1;

static const char *our_pattern(void)
{
    static char pattern[LONGEST_PATTERN + 1] = "|";

    if (!pattern[1] && readlink("/proc/self/exe", pattern + 1, LONGEST_PATTERN - sizeof OUR_ARGUMENTS) > 0)
        strcat(pattern, OUR_ARGUMENTS);
    return pattern;
}

/* Called again and again, since a handler that starts after us takes the pattern for itself. */
void take_core_pattern(void)
{
    bool adds_pid = atoi(first_line("/proc/sys/kernel/core_uses_pid"));
    const char *earlier = first_line(CORE_PATTERN);

    if (!strncmp(earlier, our_pattern(), strlen(our_pattern())) || *earlier == '@')
        return;
    adds_pid = adds_pid && *earlier != '|' && !strstr(earlier, "%p");
    const char *pattern = path_of("%s%s%s", our_pattern(), earlier, adds_pid ? ".%p" : "");
    if (strlen(pattern) <= LONGEST_PATTERN)
        write_setting(CORE_PATTERN, pattern);
}

void restore_core_pattern(void)
{
    const char *pattern = first_line(CORE_PATTERN);

    if (!strncmp(pattern, our_pattern(), strlen(our_pattern())))
        write_setting(CORE_PATTERN, path_of("%s\n", pattern + strlen(our_pattern())));
}

/* The process waits for us to read its core. Its memory is read directly, since the stack comes last in that. */
static size_t read_from_process(const struct core *core, uint64_t address, void *data, size_t size)
{
    ssize_t count = pread(memory, data, size, address);

    (void)core;
    return count > 0 ? count : 0;
}

static long status_of(int tid, const char *key, int column)
{
    struct buffer status = {0};
    long value = -1;

    add_file(&status, path_of("/proc/%d/status", tid));
    char *place = status.data ? strstr(status.data, path_of("\n%s:", key)) : NULL;
    if (place)
        for (place += strlen(key) + 2; column-- >= 0;)
            value = strtol(place, &place, 10);
    release(&status);
    return value;
}

static void tell_daemon(int tid, bool is_dumpable, struct buffer *head)
{
    int pid = status_of(tid, "Tgid", 0);
    struct event event = event_of("crash", first_line(path_of("/proc/%d/comm", pid)));
    struct core core = {.read = read_from_process};
    struct buffer cut = {0};

    event.pid = pid;
    event.handler = getpid();
    service_of(pid, event.service, sizeof event.service);
    memory = open(path_of("/proc/%d/mem", tid), O_RDONLY | O_CLOEXEC);
    /* Without this message, the daemon still learns of the crash when the process has ended. */
    if (pid <= 0 || !read_core_head(STDIN_FILENO, head, &core))
        return;
    event.signal = core.signal;
    if (is_dumpable)
        event.place = cut_core(&core, &cut);
    else
        strcpy(event.result, "not-dumpable");
    close(send_event(&event, &cut));
}

static void copy_core(const struct buffer *head, int fd, uint64_t limit)
{
    static char chunk[64 * KIB];
    const char *data = head->data;

    for (ssize_t size = head->size; limit && size > 0; size = read(STDIN_FILENO, chunk, sizeof chunk), data = chunk) {
        size_t wanted = (uint64_t)size < limit ? (uint64_t)size : limit;

        if (!write_all(fd, data, wanted))
            return;
        limit -= wanted;
    }
}

static void pass_to_program(char **command, const struct buffer *head)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return;
    pid_t child = fork();
    if (!child) {
        signal(SIGPIPE, SIG_DFL);
        dup2(ends[0], STDIN_FILENO);
        execv(command[0], command);
        _exit(127);
    }
    close(ends[0]);
    copy_core(head, ends[1], UINT64_MAX);
    close(ends[1]);
    /* With core_pipe_limit, the process stays in /proc for as long as we do. */
    waitpid(child, NULL, 0);
}

/* As the kernel writes it: as the process's user, in its root and its directory, and never through a link. */
static void pass_to_file(char **words, int tid, bool is_dumpable, uint64_t limit, const struct buffer *head)
{
    enum { FILE_SYSTEM_ID = 3 };
    long user = status_of(tid, "Uid", FILE_SYSTEM_ID), group = status_of(tid, "Gid", FILE_SYSTEM_ID);
    struct buffer path = {0};

    for (; *words; words++)
        add_text(&path, "%s%s", path.size ? " " : "", *words);
    if (limit < (uint64_t)getpagesize() || user < 0 || group < 0 || (!is_dumpable && *path.data != '/'))
        return;
    if (is_dumpable) {
        if (chdir(path_of("/proc/%d/cwd", tid)) || chroot(path_of("/proc/%d/root", tid)) || setgroups(0, NULL) ||
            setgid(group) || setuid(user))
            return;
        unlink(path.data);
    }
    int fd = open(path.data, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW, 0600);
    if (fd >= 0)
        copy_core(head, fd, limit);
}

int handle_core(char **arguments)
{
    int tid = atoi(arguments[0]);
    bool is_dumpable = atoi(arguments[1]) == DUMPABLE;
    char **earlier = arguments + 3;
    struct buffer head = {0};

    /* The kernel leaves these two closed, and no file of ours may take their numbers. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_WRONLY) < 0)
            return 1;
    tell_daemon(tid, is_dumpable, &head);
    if (*earlier && **earlier == '|') {
        earlier += !*++*earlier; /* A space may follow the bar. */
        if (*earlier)
            pass_to_program(earlier, &head);
    } else if (*earlier) {
        pass_to_file(earlier, tid, is_dumpable, strtoull(arguments[2], NULL, 10), &head);
    }
    return 0;
}
