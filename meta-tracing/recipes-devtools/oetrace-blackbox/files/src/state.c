/* SPDX-License-Identifier: MIT */
/* What has to last from boot to boot: the device's ID, the day's budget, and how often each fault has come. */
#include "blackbox.h"

#include <time.h>

struct state state;
static uint64_t counted_until; /* Up to this second of the boot, the running time is in the state. */

static void count_running_time(void)
{
    uint64_t second = now() / SECOND;

    state.day_seconds += second - counted_until;
    counted_until = second;
}

static void take_line(const char *line, unsigned *records)
{
    struct tally *tally = &state.tallies[state.tally_count];
    char boot[40];
    uint64_t second;

    sscanf(line, "device %32s", state.device);
    sscanf(line, "sequence %u", &state.sequence);
    sscanf(line, "day %" SCNu64 " %" SCNu64 " %" SCNu64, &state.day_start, &state.day_seconds, &state.written);
    sscanf(line, "release %" SCNx32, &state.release);
    sscanf(line, "repeats %63s", state.repeats_name);
    sscanf(line, "refusal %63[^\n]", state.refusal);
    if (sscanf(line, "boot %39s %" SCNu64, boot, &second) == 2 && !strcmp(boot, boot_id()))
        counted_until = second;
    if (*records < COUNT(state.pstore))
        *records += sscanf(line, "pstore %" SCNx32, &state.pstore[*records]) == 1;
    if (state.tally_count < COUNT(state.tallies))
        state.tally_count += sscanf(line, "tally %" SCNx32 " %u %u %11s %39[^\n]", &tally->key, &tally->kept,
                                    &tally->counted, tally->kind, tally->subject) >= 4;
}

/* Returns whether there was one. */
bool load_state(void)
{
    struct buffer text = {0};
    unsigned records = 0;

    add_file(&text, path_of("%s/state", settings.directory));
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        take_line(line, &records);
    release(&text);
    if (*state.device)
        return true;
    random_id(state.device, sizeof state.device);
    start_day();
    return false;
}

void write_state(struct buffer *text)
{
    count_running_time();
    add_text(text, "device %s\nsequence %u\nrelease %" PRIx32 "\nrepeats %s\nboot %s %" PRIu64 "\n", state.device,
             state.sequence, state.release, state.repeats_name, boot_id(), counted_until);
    add_text(text, "day %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", state.day_start, state.day_seconds, state.written);
    add_text(text, "refusal %s\n", state.refusal);
    for (size_t i = 0; i < COUNT(state.pstore); i++)
        add_text(text, "pstore %" PRIx32 "\n", state.pstore[i]);
    for (const struct tally *tally = state.tallies; tally < state.tallies + state.tally_count; tally++)
        add_text(text, "tally %" PRIx32 " %u %u %s %s\n", tally->key, tally->kept, tally->counted, tally->kind,
                 tally->subject);
}

/* A device may have no clock, or one that starts in 1970 at each boot. So its running time counts too. */
bool is_day_over(void)
{
    count_running_time();
    return state.day_seconds >= DAY_SECONDS || (uint64_t)time(NULL) >= state.day_start + DAY_SECONDS;
}

void start_tallies(void)
{
    memset(state.tallies, 0, sizeof state.tallies);
    state.tally_count = 0;
    *state.repeats_name = *state.refusal = 0;
}

void start_day(void)
{
    uint64_t today = time(NULL);

    count_running_time();
    state.day_start = today > state.day_start ? today : state.day_start;
    state.day_seconds = state.written = 0;
    start_tallies();
}

struct tally *tally_of(const struct event *event)
{
    enum { KINDS = 8 };
    const char *fault = path_of("%s %s %s %s %d", event->kind, event->subject, event->result, event->status, event->signal);
    uint32_t key = checksum(event->place, fault, strlen(fault));
    const char *subject = event->subject;

    for (int is_among_others = 0;; is_among_others = 1) {
        for (struct tally *tally = state.tallies; tally < state.tallies + state.tally_count; tally++)
            if (tally->key == key)
                return tally;
        if (is_among_others || state.tally_count + KINDS < COUNT(state.tallies))
            break;
        /* The table's last places are for all further faults of each kind. */
        key = checksum(0, event->kind, strlen(event->kind));
        subject = "";
    }
    state.tally_count += state.tally_count < COUNT(state.tallies);
    struct tally *tally = &state.tallies[state.tally_count - 1];
    *tally = (struct tally){.key = key};
    strcpy(tally->kind, event->kind);
    snprintf(tally->subject, sizeof tally->subject, "%.39s", subject);
    return tally;
}
