/* SPDX-License-Identifier: MIT */
/* Wait for events, and do the periodic work in between. */
#include "blackbox.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum { MOST_AT_ONCE = 16, SECONDS_TO_FAIL = 30 };
enum { SIGNALS, EVENTS, EXITS, KERNEL_LOG, SOURCES };

static struct pollfd sources[SOURCES];
static int crashed[256]; /* The processes that a core or an oops has told of, and that have not yet ended. */
static struct event last_crash; /* That it has told of. */
static struct event failures[2 * MOST_AT_ONCE]; /* Of services. They wait until the exits before them have been read. */
static size_t failure_count;
static struct {
    uint64_t at;
    int victims[8];
} oom_kills;
static bool is_stopping;

static bool was_killed_for_memory(const struct event *service)
{
    bool may_be_a_victim = !service->pid || !strcmp(service->result, "oom-kill");

    for (size_t i = 0; i < COUNT(oom_kills.victims); i++)
        may_be_a_victim |= oom_kills.victims[i] == service->pid;
    return may_be_a_victim && oom_kills.at && service->at < oom_kills.at + SECONDS_TO_FAIL * SECOND;
}

/* systemd also tells of the failures that have made an incident already. */
static bool is_told_otherwise(const struct event *service)
{
    bool has_crashed = *service->status && strstr("SEGV ABRT BUS FPE ILL TRAP SYS", service->status);
    bool was_killed = !strcmp(service->result, "oom-kill") || !strcmp(service->status, "KILL");
    bool has_a_core = !strcmp(last_crash.service, service->subject) && !*last_crash.result &&
                      service->at < last_crash.at + SECONDS_TO_FAIL * SECOND;

    if (was_killed)
        return was_killed_for_memory(service);
    /* Only a core tells that systemd's watchdog was behind an abort. */
    if (has_crashed)
        return has_a_core || strcmp(service->result, "watchdog");
    return has_a_core && !strcmp(service->result, "core-dump");
}

static void await_end_of(int pid)
{
    static unsigned turn;

    crashed[turn++ % COUNT(crashed)] = pid;
}

static void take_kernel_log(void)
{
    static unsigned turn;
    struct event event;

    while (next_kernel_event(&event)) {
        if (!strcmp(event.kind, "oom")) {
            oom_kills.at = event.at;
            oom_kills.victims[turn++ % COUNT(oom_kills.victims)] = event.pid;
        } else {
            await_end_of(event.pid); /* An oops ends its thread with SIGSEGV. */
        }
        save_incident(&event, &(struct buffer){0});
    }
}

static void take_events(void)
{
    struct event event;
    struct buffer core = {0};
    int fd;

    for (int i = 0; i < MOST_AT_ONCE && (fd = receive_event(sources[EVENTS].fd, &event, &core)) >= 0; i++) {
        const char *refusal = NULL;

        if (!strcmp(event.kind, "stop")) {
            is_stopping = true;
            continue; /* The connection ends when we do, and the sender waits for that. */
        }
        take_kernel_log();
        if (!strcmp(event.kind, "crash")) {
            await_end_of(event.pid);
            last_crash = event;
        }
        if (!strcmp(event.kind, "service") && failure_count < COUNT(failures))
            failures[failure_count++] = event;
        else if (*event.kind)
            refusal = save_incident(&event, &core);
        if (refusal)
            write_all(fd, refusal, strlen(refusal));
        close(fd);
        release(&core);
    }
}

static bool was_told_of(int pid)
{
    for (size_t i = 0; i < COUNT(crashed); i++)
        if (crashed[i] == pid) {
            crashed[i] = 0;
            return true;
        }
    return false;
}

static void take_exits(void)
{
    struct event event;

    for (size_t i = 0; i < COUNT(crashed) && next_crash(sources[EXITS].fd, &event); i++) {
        if (was_told_of(event.pid))
            continue;
        snprintf(event.subject, sizeof event.subject, "%s", name_of_thread(event.pid));
        /* An oops or the handler's message came before the process ended, and may still be waiting. */
        take_kernel_log();
        take_events();
        if (was_told_of(event.pid))
            continue;
        /* In a fast loop, handlers find our queue full while we write the first incidents. */
        if (event.signal == last_crash.signal && !strcmp(event.subject, last_crash.subject))
            count_only(&last_crash);
        else
            save_incident(&event, &(struct buffer){0});
    }
}

static void take_failures(void)
{
    for (size_t i = 0; i < failure_count; i++) {
        fill_in_failure(&failures[i]);
        if (!is_told_otherwise(&failures[i]))
            save_incident(&failures[i], &(struct buffer){0});
    }
    failure_count = 0;
}

static void look_at_markers(void)
{
    for (unsigned i = 0; i < settings.marker_count; i++)
        if (has_marker_fired(i)) {
            struct event event = event_of("marker", settings.markers[i]);

            save_incident(&event, &(struct buffer){0});
        }
}

static void look_around(void)
{
    struct event event;

    take_core_pattern();
    measure_pressure();
    while (next_pressure(&event))
        save_incident(&event, &(struct buffer){0});
}

static void each_minute(void)
{
    if (is_day_over()) {
        save_counts();
        start_day();
    }
    sample_history();
    forget_old_ring();
}

static void write_notes(void)
{
    note_running();
    note_history();
}

/* A job's interval doubles until it is the longest, so that a short run is on the disk too, and a long one costs little. */
static struct job {
    void (*run)(void);
    uint64_t interval, longest, due;
} jobs[] = {
    {look_at_markers, SECOND / 2, SECOND / 2, 0},
    {look_around, 10 * SECOND, 10 * SECOND, 0},
    {each_minute, 60 * SECOND, 60 * SECOND, 0},
    {write_notes, 60 * SECOND, 3600 * SECOND, 0},
    {save_counts, 10 * SECOND, 3600 * SECOND, 0},
};

static bool is_wanted(const struct job *job)
{
    return (job->run != look_at_markers || settings.marker_count) && (job->run != save_counts || has_unsaved_counts);
}

/* Returns the milliseconds until the next is due. */
static int run_jobs(void)
{
    uint64_t next = UINT64_MAX;

    for (struct job *job = jobs; job < jobs + COUNT(jobs); job++) {
        if (job->due && job->due <= now()) {
            job->run();
            job->interval = 2 * job->interval < job->longest ? 2 * job->interval : job->longest;
            job->due = 0;
        }
        if (!job->due && is_wanted(job))
            job->due = now() + job->interval;
        if (job->due && job->due < next)
            next = job->due;
    }
    uint64_t time = now();
    return next > time ? (next - time) / 1000000 + 1 : 0;
}

static void start(void)
{
    uint32_t release = checksum(0, settings.release, strlen(settings.release));

    bool has_run_before = load_state();
    take_core_pattern();
    save_reset(has_run_before);
    if (state.release != release) {
        /* A fault in a new release is news, however often the last one had it. */
        save_counts();
        start_tallies();
        state.release = release;
    }
    /* A reset may have come before the last counts were written out. */
    for (unsigned i = 0; i < state.tally_count; i++)
        has_unsaved_counts |= state.tallies[i].counted > 0;
    start_ring();
    note_running();
    sample_history();
    measure_pressure();
    /* In a loop of resets, no timer of ours may ever run out. */
    save_counts();
}

static void stop(void)
{
    restore_core_pattern();
    take_events();
    take_exits();
    take_failures();
    look_at_markers();
    stop_ring();
    note_stopped();
    if (has_unsaved_counts)
        save_counts();
    else
        save_state();
}

static bool open_sources(void)
{
    sigset_t stopping;

    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    sources[SIGNALS].fd = signalfd(-1, &stopping, SFD_CLOEXEC);
    sources[EVENTS].fd = listen_for_events();
    sources[EXITS].fd = listen_for_exits();
    sources[KERNEL_LOG].fd = open_kernel_log();
    for (int i = 0; i < SOURCES; i++)
        sources[i].events = POLLIN;
    return sources[SIGNALS].fd >= 0 && sources[EVENTS].fd >= 0;
}

int run_daemon(bool detaches)
{
#ifdef M_MMAP_THRESHOLD
    /* glibc would raise it, and then keep the megabytes that an incident takes for a moment. */
    mallopt(M_MMAP_THRESHOLD, 32 * KIB);
#endif
    read_settings();
    mkdir(RUN_DIRECTORY, 0755);
    umask(077);
    if (flock(open(RUN_DIRECTORY "/lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600), LOCK_EX | LOCK_NB)) {
        complain("%s", errno == EWOULDBLOCK ? "it is running already" : "it needs root, and a writable /run");
        return 1;
    }
    if (!open_storage()) {
        complain("cannot use the directory %s: %m", settings.directory);
        return 1;
    }
    if (!open_sources() || (detaches && daemon(0, 0))) {
        complain("cannot start: %m");
        return 1;
    }
    /* It has to outlive the shortage of memory that it is to tell of. */
    write_setting("/proc/self/oom_score_adj", "-900");
    start();
    while (!is_stopping) {
        poll(sources, SOURCES, run_jobs());
        is_stopping = sources[SIGNALS].revents;
        take_kernel_log();
        take_events();
        take_exits();
        take_failures();
    }
    stop();
    return 0;
}
