/* SPDX-License-Identifier: MIT */
/* The kernel's counters, in the form of record/device/counters.sh. No command line or environment is among them. */
#include "blackbox.h"

#include <glob.h>

static void add_lines(struct buffer *text, const char *pattern)
{
    glob_t found = {0};

    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer content = {0};

        add_file(&content, found.gl_pathv[i]);
        for (char *rest = content.data, *line; (line = strsep(&rest, "\n"));)
            if (*line)
                add_text(text, "%s:%s\n", found.gl_pathv[i], line);
        release(&content);
    }
    globfree(&found);
}

/* The ring has only the IDs of threads. */
static void add_threads(struct buffer *text)
{
    glob_t found = {0};
    int pid, tid;

    glob("/proc/[0-9]*/task/[0-9]*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (sscanf(found.gl_pathv[i], "/proc/%d/task/%d", &pid, &tid) == 2 && pid != tid)
            add_text(text, "/proc/%d/task:%d\n", pid, tid);
    globfree(&found);
}

void add_counters(struct buffer *text)
{
    static const char *const files[] = {
        "uptime",      "stat",         "meminfo",       "vmstat",    "diskstats", "pressure/*",
        "[0-9]*/stat", "[0-9]*/statm", "[0-9]*/cgroup", "[0-9]*/io",
    };
    static const char *const of_cgroups[] = {
        "cpu.stat", "cpu.max", "cpu.pressure", "memory.max", "memory.high", "memory.events", "memory.pressure",
    };

    for (size_t i = 0; i < COUNT(files); i++)
        add_lines(text, path_of("/proc/%s", files[i]));
    add_threads(text);
    for (size_t i = 0; i < COUNT(of_cgroups); i++)
        for (int depth = 1; depth <= 3; depth++)
            add_lines(text, path_of("/sys/fs/cgroup/%.*s%s", 2 * depth, "*/*/*/", of_cgroups[i]));
}

/* Empty for a process that is in none of systemd's services. */
void service_of(int pid, char *name, size_t size)
{
    struct buffer cgroups = {0};

    *name = 0;
    add_file(&cgroups, path_of("/proc/%d/cgroup", pid));
    for (char *rest = cgroups.data, *part; (part = strsep(&rest, "/\n"));) {
        const char *suffix = strrchr(part, '.');

        if (suffix && !strcmp(suffix, ".service"))
            snprintf(name, size, "%s", part);
    }
    release(&cgroups);
}
