/* SPDX-License-Identifier: MIT */
/* Long pressure, by PSI's total of the time in which some task was stalled. One episode makes one event. */
#include "blackbox.h"

static struct episode {
    uint64_t total, measured_at;   /* At the last measurement. PSI counts in microseconds. */
    uint64_t since, earlier_total; /* When it began, or 0. */
    bool is_told;
} episodes[RESOURCES];
static struct buffer counters_before;

static unsigned percent_of(uint64_t microseconds, uint64_t nanoseconds)
{
    return 100000 * microseconds / (nanoseconds ? nanoseconds : 1);
}

void measure_pressure(void)
{
    bool awaits_one = false, awaited_one = false;

    for (int resource = 0; resource < RESOURCES; resource++) {
        struct episode *episode = &episodes[resource];
        const char *field = strstr(first_line(path_of("/proc/pressure/%s", resource_names[resource])), "total=");
        uint64_t total = field ? strtoull(field + strlen("total="), NULL, 10) : 0, time = now();
        unsigned percent = percent_of(total - episode->total, time - episode->measured_at);

        if (!episode->measured_at || !settings.pressure[resource] || percent < settings.pressure[resource])
            *episode = (struct episode){0};
        else if (!episode->since)
            *episode = (struct episode){.since = episode->measured_at, .earlier_total = episode->total};
        else
            awaited_one |= !episode->is_told;
        episode->total = total;
        episode->measured_at = time;
        awaits_one |= episode->since && !episode->is_told;
    }
    /* Those of an episode that has been told, or is over, are too old for the next one. */
    if (!awaited_one)
        release(&counters_before);
    if (awaits_one && !counters_before.size)
        add_counters(&counters_before);
}

bool next_pressure(struct event *event)
{
    for (int resource = 0; resource < RESOURCES; resource++) {
        struct episode *episode = &episodes[resource];
        uint64_t length = episode->measured_at - episode->since;

        if (!episode->since || episode->is_told || length < settings.pressure_seconds * SECOND)
            continue;
        episode->is_told = true;
        /* Who lacks memory waits for the disk too. */
        if (resource == IO && episodes[MEMORY].since)
            continue;
        *event = event_of("pressure", resource_names[resource]);
        event->seconds = length / SECOND;
        event->percent = percent_of(episode->total - episode->earlier_total, length);
        return true;
    }
    return false;
}

const struct buffer *counters_before_pressure(void)
{
    return &counters_before;
}
