/* SPDX-License-Identifier: MIT */
/* The end of the kernel's log, and the OOM kills and oopses in it. */
#include "blackbox.h"

enum { KEPT_BYTES = 64 * KIB, LEVELS = 8 };

static struct buffer log_text;
static int kmsg = -1;

/* /dev/kmsg writes the line ends inside a message as \x0a. */
static void add_message(unsigned level, uint64_t microseconds, const char *text)
{
    for (const char *end; text; text = end && end[4] ? end + 4 : NULL) {
        end = strstr(text, "\\x0a");
        add_text(&log_text, "<%u>[%5" PRIu64 ".%06" PRIu64 "] %.*s\n", level, microseconds / 1000000,
                 microseconds % 1000000, (int)(end ? (size_t)(end - text) : strlen(text)), text);
    }
    if (log_text.size > KEPT_BYTES * 5 / 4)
        keep_last(&log_text, KEPT_BYTES);
}

static bool is_an_oom_kill(const char *text, struct event *event)
{
    const char *kill = strstr(text, "Killed process "), *end = strstr(text, ") total-vm:");
    int pid, name = 0;

    if (!kill || !end || sscanf(kill, "Killed process %d (%n", &pid, &name) != 1 || !name || kill + name > end)
        return false;
    *event = event_of("oom", path_of("%.*s", (int)(end - kill - name), kill + name));
    event->pid = pid;
    return true;
}

/* A warning ends with the same line, so the start of the report counts. */
static bool ends_an_oops(const char *text, struct event *event)
{
    static bool is_in_one;
    static int pid;
    const char *thread = strstr(text, " PID: ");

    if (thread && !strncmp(text, "CPU: ", strlen("CPU: ")))
        pid = atoi(thread + strlen(" PID: "));
    /* Every architecture numbers its oopses so. */
    is_in_one = (is_in_one || strstr(text, " [#")) && !strstr(text, "------------[ cut here");
    if (!is_in_one || !strstr(text, "---[ end trace "))
        return false;
    is_in_one = false;
    *event = event_of("oops", "");
    event->pid = pid;
    return true;
}

bool next_kernel_event(struct event *event)
{
    static char record[8 * KIB];
    ssize_t size;

    /* EPIPE tells that records were overwritten before we read them. */
    while ((size = read(kmsg, record, sizeof record - 1)) > 0 || (size < 0 && errno == EPIPE)) {
        unsigned level;
        uint64_t microseconds;

        record[size > 0 ? size : 0] = 0;
        char *text = strchr(record, ';');
        if (!text++ || sscanf(record, "%u,%*u,%" SCNu64, &level, &microseconds) != 2)
            continue;
        /* A program's own messages may tell anything, and are none of the kernel's. */
        if (level >= LEVELS)
            continue;
        text[strcspn(text, "\n")] = 0;
        add_message(level, microseconds, text);
        if (is_an_oom_kill(text, event) || ends_an_oops(text, event))
            return true;
    }
    return false;
}

/* What was logged before we started makes no incident, or each restart of ours would make it again. */
int open_kernel_log(void)
{
    struct event earlier;

    kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (next_kernel_event(&earlier))
        continue;
    return kmsg;
}

void add_kernel_log(struct buffer *tar)
{
    add_member(tar, "log", &log_text);
}
