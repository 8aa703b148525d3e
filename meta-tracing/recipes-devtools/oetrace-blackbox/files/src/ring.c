/* SPDX-License-Identifier: MIT */
/* The tracefs instance. Reading takes pages out of it, so they are held here for the next incident too. */
#include "blackbox.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define TRACEFS "/sys/kernel/tracing"
#define RING TRACEFS "/instances/blackbox"
#define SECONDS_KEPT 30

enum { MOST_CPUS = 256, LEAST_KIB = 64, CLOCK_STEP = 2000000 };

static const char *const events[] = {
    "sched/sched_switch",
    "sched/sched_waking",
    "sched/sched_wakeup_new",
    "sched/sched_process_exec",
    "sched/sched_process_exit",
    "sched/sched_process_fork",
    "task/task_newtask",
    "task/task_rename",
    "cgroup/cgroup_attach_task",
    "cgroup/cgroup_mkdir",
    "signal/signal_deliver",
    "signal/signal_generate",
    "oom/mark_victim",
    "vmscan/mm_vmscan_direct_reclaim_begin",
    "vmscan/mm_vmscan_direct_reclaim_end",
    "vmscan/mm_vmscan_memcg_reclaim_begin",
    "vmscan/mm_vmscan_memcg_reclaim_end",
    "workqueue/workqueue_execute_start",
    "workqueue/workqueue_execute_end",
    "power/suspend_resume",
    "printk/console",
    "watchdog/watchdog_ping",
    "watchdog/watchdog_start", /* For a driver that has no ping. */
};

/* No trigger can wake a process. So a named marker enables one of these rare events, and we look at its switch. */
static const char *const flags[MAX_MARKERS][2] = {
    {"initcall", "initcall_level"},  {"initcall", "initcall_start"},      {"initcall", "initcall_finish"},
    {"sched", "sched_kthread_stop"}, {"sched", "sched_kthread_stop_ret"}, {"sched", "sched_wait_task"},
};

static struct buffer pages[MOST_CPUS];
static unsigned cpus;
static size_t page_size;
static uint64_t drained_at;

static size_t bytes_for_each_cpu(void)
{
    size_t kib = settings.ring_kib / cpus;

    return (kib > LEAST_KIB ? kib : LEAST_KIB) * KIB / page_size * page_size;
}

/* Whether it is there already, as it is when it lies in memory that survives a reset. */
bool find_ring(void)
{
    page_size = getpagesize();
    if (access(TRACEFS "/instances", F_OK))
        mount("tracefs", TRACEFS, "tracefs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    for (cpus = 1; cpus < MOST_CPUS && !access(path_of(TRACEFS "/per_cpu/cpu%u", cpus), F_OK);)
        cpus++;
    return !access(RING, F_OK);
}

static void clear(const char *path)
{
    close(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC));
}

static const char *flag_of(unsigned marker)
{
    return path_of(RING "/events/%s/%s/enable", flags[marker][0], flags[marker][1]);
}

static void watch_markers(void)
{
    /* Before Linux 6.17, oetrace/marker.h writes a second time, through this link. */
    if (!write_setting(RING "/options/copy_trace_marker", "1") &&
        symlink(RING "/trace_marker", RUN_DIRECTORY "/trace_marker") && errno != EEXIST)
        complain("markers will be missing: %m");
    for (unsigned i = 0; i < settings.marker_count; i++) {
        const char *trigger = path_of("enable_event:%s:%s if buf ~ \"*%s*\"", flags[i][0], flags[i][1],
                                      settings.markers[i]);

        if (!write_setting(RING "/events/ftrace/print/trigger", trigger))
            complain("cannot watch for the marker '%s': %m", settings.markers[i]);
    }
}

void start_ring(void)
{
    if (mkdir(RING, 0750) && errno != EEXIST) {
        complain("incidents will have no trace, since " RING " cannot be made: %m");
        return;
    }
    stop_ring();
    if (access(RING "/last_boot_info", F_OK)) {
        write_setting(RING "/buffer_size_kb", path_of("%zu", bytes_for_each_cpu() / KIB));
        write_setting(RING "/trace_clock", "boot");
    } else {
        /*
         * It is in reserved memory. The kernel would let us shrink it, and the next boot then finds it broken.
         * From Linux 6.17 on, that boot also sets any clock but the default again, and so wipes CPU 0's events.
         */
        write_setting(RING "/trace_clock", "local");
    }
    write_setting(RING "/options/overwrite", "1");
    write_setting(RING "/events/signal/signal_deliver/filter", "sa_handler == 0");
    /* Only what a process sends to end or to stop another, and what is not ignored. */
    write_setting(RING "/events/signal/signal_generate/filter",
                  path_of("code <= 0 && result == 0 && (sig == %d || sig == %d || sig == %d || sig == %d || sig == %d)",
                          SIGKILL, SIGTERM, SIGABRT, SIGSEGV, SIGSTOP));
    write_setting(RING "/events/printk/console/filter", "!(msg ~ \"" PROGRAMS_MESSAGE "\")");
    /* The last boot's events would otherwise stay in front of ours. */
    clear(RING "/trace");
    for (size_t i = 0; i < COUNT(events); i++)
        write_setting(path_of(RING "/events/%s/enable", events[i]), "1");
    watch_markers();
    write_setting(RING "/tracing_on", "1");
}

/* The instance stays, since programs have its trace_marker open. */
void stop_ring(void)
{
    write_setting(RING "/tracing_on", "0");
    clear(RING "/events/ftrace/print/trigger");
    clear(RING "/set_event");
}

/* What has to be added to the ring's times to give ours. It changes only in steps, so that a note of it lasts. */
int64_t ring_offset(void)
{
    static int64_t offset;
    int64_t measured = INT64_MIN;

    for (int attempt = 0; attempt < 3; attempt++) {
        struct buffer statistics = {0};
        int64_t before = now(), seconds, microseconds;

        add_file(&statistics, RING "/per_cpu/cpu0/stats");
        const char *line = statistics.data ? strstr(statistics.data, "now ts:") : NULL;
        if (line && sscanf(line, "now ts: %" SCNd64 ".%" SCNd64, &seconds, &microseconds) == 2) {
            int64_t difference = before - seconds * (int64_t)SECOND - 1000 * microseconds;

            measured = difference > measured ? difference : measured;
        }
        release(&statistics);
    }
    if (measured != INT64_MIN && llabs(measured - offset) > CLOCK_STEP)
        offset = measured;
    return offset;
}

bool has_marker_fired(unsigned marker)
{
    return *first_line(flag_of(marker)) == '1' && write_setting(flag_of(marker), "0");
}

static uint64_t time_of(const struct buffer *own, size_t offset)
{
    uint64_t time;

    memcpy(&time, own->data + offset, sizeof time);
    return time;
}

void drain_ring(bool is_of_the_last_boot)
{
    char *page = malloc(page_size);
    uint64_t end = is_of_the_last_boot ? UINT64_MAX : now() - ring_offset();

    for (unsigned cpu = 0; page && cpu < cpus; cpu++) {
        struct buffer *own = &pages[cpu];
        int fd = open(path_of(RING "/per_cpu/cpu%u/trace_pipe_raw", cpu), O_RDONLY | O_NONBLOCK | O_CLOEXEC);

        while (fd >= 0 && read(fd, page, page_size) == (ssize_t)page_size) {
            if (own->size > bytes_for_each_cpu() * 5 / 4)
                keep_last(own, bytes_for_each_cpu());
            add(own, page, page_size);
            if (time_of(own, own->size - page_size) > end)
                break;
        }
        close(fd);
        /* The reader's page may be far older than the next, and after a reset nothing says so. */
        if (is_of_the_last_boot && own->size > 8 * page_size)
            keep_last(own, own->size - page_size);
    }
    free(page);
    drained_at = now();
}

void forget_ring(void)
{
    for (unsigned cpu = 0; cpu < cpus; cpu++)
        release(&pages[cpu]);
}

void forget_old_ring(void)
{
    if (drained_at + SECONDS_KEPT * SECOND < now())
        forget_ring();
}

/* The last seconds, in at most about so many bytes. The oldest page of any CPU goes first. */
void add_ring(struct buffer *tar, size_t limit)
{
    size_t first[MOST_CPUS] = {0}, size = 0;
    uint64_t latest = 0;

    for (unsigned cpu = 0; cpu < cpus; cpu++) {
        size += pages[cpu].size;
        if (pages[cpu].size && time_of(&pages[cpu], pages[cpu].size - page_size) > latest)
            latest = time_of(&pages[cpu], pages[cpu].size - page_size);
    }
    for (;;) {
        uint64_t earliest_end = UINT64_MAX;
        unsigned oldest = cpus;

        for (unsigned cpu = 0; cpu < cpus; cpu++)
            if (first[cpu] + page_size < pages[cpu].size && time_of(&pages[cpu], first[cpu] + page_size) < earliest_end) {
                earliest_end = time_of(&pages[cpu], first[cpu] + page_size);
                oldest = cpu;
            }
        if (oldest == cpus || (size <= limit && earliest_end + SECONDS_KEPT * SECOND > latest))
            break;
        first[oldest] += page_size;
        size -= page_size;
    }
    for (unsigned cpu = 0; cpu < cpus; cpu++)
        if (pages[cpu].size)
            add_member(tar, path_of("ring/%u", cpu),
                       &(struct buffer){pages[cpu].data + first[cpu], pages[cpu].size - first[cpu], 0});
}

void add_event_formats(struct buffer *tar)
{
    struct buffer text = {0};

    add_file(&text, TRACEFS "/events/header_page");
    add_member(tar, "page-format", &text);
    release(&text);
    add_file(&text, TRACEFS "/events/ftrace/print/format");
    for (size_t i = 0; i < COUNT(events); i++)
        add_file(&text, path_of(TRACEFS "/events/%s/format", events[i]));
    for (unsigned i = 0; i < settings.marker_count; i++)
        add_file(&text, path_of(TRACEFS "/events/%s/%s/format", flags[i][0], flags[i][1]));
    add_member(tar, "event-formats", &text);
    release(&text);
    add_file(&text, TRACEFS "/printk_formats");
    /* suspend_resume has pointers to its texts. No other event of ours needs this table, which may be large. */
    struct buffer needed = {0};
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "\"machine_suspend\""))
            add_text(&needed, "%s\n", line);
    add_member(tar, "printk-formats", &needed);
    release(&needed);
    release(&text);
}

/* The kernel remembers it for a while after the thread has ended. The result holds until the next call. */
const char *name_of_thread(int tid)
{
    static char name[32];
    struct buffer names = {0};

    add(&names, "\n", 1);
    add_file(&names, TRACEFS "/saved_cmdlines");
    const char *start = path_of("\n%d ", tid), *line = strstr(names.data, start);
    line = line ? line + strlen(start) : first_line(path_of("/proc/%d/comm", tid));
    snprintf(name, sizeof name, "%.*s", (int)strcspn(line, "\n"), line);
    release(&names);
    make_printable(name);
    return name;
}
