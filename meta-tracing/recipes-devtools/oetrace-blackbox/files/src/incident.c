/* SPDX-License-Identifier: MIT */
/* Put an incident together: a tar file in gzip, whose first member has its facts. */
#include "blackbox.h"

#include <time.h>

enum { TAR_END = 1024, LARGEST_INCIDENT = 255 * KIB, LEAST_RING = 64 * KIB, RING_PACKS_TO_A = 6, ID_DIGITS = 12 };

bool has_unsaved_counts;

static void add_number(struct buffer *facts, const char *key, uint64_t value)
{
    if (value)
        add_text(facts, "%s=%" PRIu64 "\n", key, value);
}

static void add_facts(struct buffer *tar, const struct event *event, const char *id, uint32_t key)
{
    struct buffer facts = {0};
    const char *own_id = *settings.id_file ? first_line(settings.id_file) : "";

    add_text(&facts, "format=1\nkind=%s\nid=%s\nkey=%08" PRIx32 "\n", event->kind, id, key);
    add_fact(&facts, "device", *own_id ? own_id : state.device);
    add_number(&facts, "time", time(NULL));
    add_number(&facts, "at", event->at);
    add_fact(&facts, "subject", event->subject);
    add_fact(&facts, "service", event->service);
    add_fact(&facts, "result", event->result);
    add_fact(&facts, "status", event->status);
    add_number(&facts, "pid", event->pid);
    add_number(&facts, "signal", event->signal);
    add_number(&facts, "handler", event->handler);
    add_number(&facts, "seconds", event->seconds);
    add_number(&facts, "percent", event->percent);
    add_member(tar, "incident", &facts);
    release(&facts);
}

/* The ring gets the room that the rest leaves, and is cut shorter until it fits. */
static bool add_packed_ring(struct buffer *file)
{
    size_t start = file->size, limit = start < LARGEST_INCIDENT ? (LARGEST_INCIDENT - start) * RING_PACKS_TO_A : 0;

    for (;; limit = limit * 3 / 4) {
        struct buffer tar = {0};

        add_ring(&tar, limit > LEAST_RING ? limit : LEAST_RING);
        add(&tar, NULL, TAR_END);
        file->size = start;
        bool is_packed = add_gzipped(file, &tar);
        limit = limit < tar.size ? limit : tar.size;
        release(&tar);
        if (!is_packed || file->size <= LARGEST_INCIDENT || limit <= LEAST_RING)
            return is_packed;
    }
}

static enum priority priority_of(const struct event *event)
{
    return strstr("crash oom oops reset", event->kind) ? GRAVE : ROUTINE;
}

void count_only(const struct event *event)
{
    tally_of(event)->counted++;
    has_unsaved_counts = true;
}

static const char *refuse(const struct event *event, const char *refusal)
{
    snprintf(state.refusal, sizeof state.refusal, "%s", refusal);
    count_only(event);
    return refusal;
}

/* Returns why it is only counted, or null if it is to be saved. */
const char *count_if_refused(const struct event *event)
{
    if (is_day_over()) {
        save_counts();
        start_day();
    }
    if (tally_of(event)->kept >= settings.repeats) {
        count_only(event);
        return "enough like it were kept today";
    }
    const char *refusal = refusal_of(0, priority_of(event));
    return refusal ? refuse(event, refusal) : NULL;
}

/* `packed` has members that are in gzip already. Returns why it was not saved, or null. */
const char *save_parts(const struct event *event, const char *id, const struct buffer *members,
                       const struct buffer *packed)
{
    struct tally *tally = tally_of(event);
    struct buffer tar = {0}, file = {0};
    const char *failure = "gzip failed";
    char name[64];

    add_facts(&tar, event, id, tally->key);
    add(&tar, members->data, members->size);
    bool is_packed = add_gzipped(&file, &tar);
    release(&tar);
    add(&file, packed->data, packed->size);
    snprintf(name, sizeof name, "%06u-%s-%s.incident", ++state.sequence, event->kind, id);
    tally->kept++;
    if (is_packed && add_packed_ring(&file))
        failure = store(name, &file, priority_of(event));
    release(&file);
    if (failure) {
        complain("%s was not saved: %s", name, failure);
        tally->kept--;
        refuse(event, failure);
    } else {
        keep_to_room();
    }
    return failure;
}

const char *save_incident(const struct event *event, const struct buffer *core)
{
    const char *refusal = count_if_refused(event);
    struct buffer tar = {0}, counters = {0};
    char id[ID_DIGITS + 1];

    if (refusal)
        return refusal;
    drain_ring(false);
    add_counters(&counters);
    sample_history();
    add_identity(&tar);
    add_member(&tar, "core", core);
    add_kernel_log(&tar);
    add_history(&tar);
    add_member(&tar, "counters-at-end", &counters);
    if (!strcmp(event->kind, "pressure"))
        add_member(&tar, "counters-at-start", counters_before_pressure());
    release(&counters);
    random_id(id, sizeof id);
    refusal = save_parts(event, id, &tar, &(struct buffer){0});
    release(&tar);
    return refusal;
}

/* One small incident a day, which is replaced as the counts grow. */
void save_counts(void)
{
    struct event event = event_of("repeats", state.refusal);
    struct buffer lines = {0}, tar = {0}, file = {0};
    char id[ID_DIGITS + 1];

    if (!has_unsaved_counts)
        return;
    if (sscanf(state.repeats_name, "%*u-repeats-%12[0-9a-f]", id) != 1) {
        random_id(id, sizeof id);
        snprintf(state.repeats_name, sizeof state.repeats_name, "%06u-repeats-%s.incident", ++state.sequence, id);
    }
    for (const struct tally *tally = state.tallies; tally < state.tallies + state.tally_count; tally++)
        if (tally->counted)
            add_text(&lines, "%08" PRIx32 "\t%s\t%s\t%u\n", tally->key, tally->kind, tally->subject, tally->counted);
    add_facts(&tar, &event, id, 0);
    add_system(&tar);
    add_member(&tar, "repeats", &lines);
    add(&tar, NULL, TAR_END);
    if (add_gzipped(&file, &tar) && !store(state.repeats_name, &file, COUNTS)) {
        has_unsaved_counts = false;
        keep_to_room();
    }
    release(&lines);
    release(&tar);
    release(&file);
}
