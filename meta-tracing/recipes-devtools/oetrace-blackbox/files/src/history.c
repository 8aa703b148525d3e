/* SPDX-License-Identifier: MIT */
/* Each service's CPU time, memory and descriptors since the boot. The older the samples, the fewer are kept. */
#include "blackbox.h"

#include <dirent.h>

enum { MOST_SAMPLES = 48, MOST_SERVICES = 64, MOST_SEEN = 512, KERNEL_THREAD = 0x00200000 };

struct usage {
    char name[64];
    uint64_t cpu_ms, kib, descriptors;
};

static struct sample {
    uint64_t second;
    struct buffer lines;
} samples[MOST_SAMPLES];
static size_t sample_count;

static unsigned count_descriptors(int pid)
{
    DIR *directory = opendir(path_of("/proc/%d/fd", pid));
    unsigned count = 0;

    if (!directory)
        return 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += *entry->d_name != '.';
    closedir(directory);
    return count;
}

/* A process that is in no service stands under its own name. */
static bool measure(int pid, struct usage *usage)
{
    uint64_t user, system, childrens_user, childrens_system, resident = 0, shared = 0;
    unsigned flags;
    char service[128];

    service_of(pid, service, sizeof service);
    note_service(pid, service);
    snprintf(usage->name, sizeof usage->name, "%.63s", service);
    sscanf(first_line(path_of("/proc/%d/statm", pid)), "%*u %" SCNu64 " %" SCNu64, &resident, &shared);
    const char *stat = first_line(path_of("/proc/%d/stat", pid)), *name = strchr(stat, '('), *end = strrchr(stat, ')');
    if (!name || !end ||
        sscanf(end, ") %*s %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, &flags,
               &user, &system, &childrens_user, &childrens_system) != 5)
        return false;
    if (flags & KERNEL_THREAD)
        strcpy(usage->name, "[kernel]");
    else if (!*usage->name)
        snprintf(usage->name, sizeof usage->name, "%.*s", (int)(end - name - 1), name + 1);
    make_printable(usage->name);
    /* A script's work is that of its commands. But init's children are services of their own. */
    uint64_t ticks = user + system + (pid == 1 ? 0 : childrens_user + childrens_system);
    usage->cpu_ms = 1000 * ticks / sysconf(_SC_CLK_TCK);
    usage->kib = resident > shared ? (resident - shared) * (getpagesize() / KIB) : 0;
    usage->descriptors = count_descriptors(pid);
    return true;
}

static size_t measure_all(struct usage *services)
{
    DIR *proc = opendir("/proc");
    size_t count = 0;

    if (!proc)
        return 0;
    for (struct dirent *entry; count < MOST_SEEN && (entry = readdir(proc));) {
        struct usage own, *sum = services;

        if (atoi(entry->d_name) <= 0 || !measure(atoi(entry->d_name), &own))
            continue;
        while (sum < services + count && strcmp(sum->name, own.name))
            sum++;
        if (sum == services + count) {
            services[count++] = own;
        } else {
            sum->cpu_ms += own.cpu_ms;
            sum->kib += own.kib;
            sum->descriptors += own.descriptors;
        }
    }
    closedir(proc);
    return count;
}

/* A mebibyte weighs as much as 64 descriptors, or as 100 seconds on a CPU. */
static uint64_t weight_of(const struct usage *usage)
{
    return usage->kib + 16 * usage->descriptors + usage->cpu_ms / 100;
}

static int heaviest_first(const void *one, const void *other)
{
    return (weight_of(one) < weight_of(other)) - (weight_of(one) > weight_of(other));
}

/* Drops the sample that leaves the smallest hole for its age. */
static void thin(uint64_t second)
{
    size_t dropped = 1;
    uint64_t smallest = UINT64_MAX;

    for (size_t i = 1; i + 1 < sample_count; i++) {
        uint64_t hole = 1000 * (samples[i + 1].second - samples[i - 1].second) / (1 + second - samples[i].second);

        if (hole < smallest) {
            smallest = hole;
            dropped = i;
        }
    }
    release(&samples[dropped].lines);
    memmove(samples + dropped, samples + dropped + 1, (--sample_count - dropped) * sizeof *samples);
}

void sample_history(void)
{
    struct sample sample = {.second = now() / SECOND};

    if (sample_count && samples[sample_count - 1].second == sample.second)
        return;
    struct usage *services = calloc(MOST_SEEN, sizeof *services);
    if (!services)
        return;
    size_t count = measure_all(services);
    qsort(services, count, sizeof *services, heaviest_first);
    for (size_t i = 0; i < count && i < MOST_SERVICES; i++)
        add_text(&sample.lines, "%" PRIu64 "\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", sample.second,
                 services[i].name, services[i].cpu_ms, services[i].kib, services[i].descriptors);
    free(services);
    if (sample_count == MOST_SAMPLES)
        thin(sample.second);
    samples[sample_count++] = sample;
}

void add_history(struct buffer *tar)
{
    struct buffer text = {0};

    for (size_t i = 0; i < sample_count; i++)
        add(&text, samples[i].lines.data, samples[i].lines.size);
    add_member(tar, "history", &text);
    release(&text);
}
