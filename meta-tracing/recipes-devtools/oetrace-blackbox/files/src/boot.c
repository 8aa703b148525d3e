/* SPDX-License-Identifier: MIT */
/*
 * What is known of a boot, and the incident of one that did not end well.
 *
 * While we run, the directory has the file running-BOOT_ID with all that is needed to read this boot's ring.
 * A clean shutdown removes it. So one that is left over is from a reset.
 */
#include "blackbox.h"

#include <fnmatch.h>
#include <glob.h>
#include <linux/watchdog.h>
#include <sys/mount.h>
#include <sys/utsname.h>

enum { LAST_CONSOLE_BYTES = 32 * KIB, LARGEST_RECORDS = 512 * KIB };

const char *boot_id(void)
{
    static char id[40];

    if (!*id)
        snprintf(id, sizeof id, "%.36s", first_line("/proc/sys/kernel/random/boot_id"));
    return id;
}

/* Where KASLR has put the kernel. It is among the first lines. */
static const char *kernel_start(void)
{
    static char address[20];
    FILE *symbols = *address ? NULL : fopen("/proc/kallsyms", "re");
    char line[256];

    if (!symbols)
        return address;
    while (!*address && fgets(line, sizeof line, symbols))
        if (strstr(line, " _stext\n"))
            sscanf(line, "%16s", address);
    fclose(symbols);
    return address;
}

void add_system(struct buffer *tar)
{
    struct buffer facts = {0};
    struct utsname system;

    uname(&system);
    add_fact(&facts, "release", settings.release);
    add_fact(&facts, "image", settings.image);
    add_fact(&facts, "hostname", system.nodename);
    add_fact(&facts, "machine", system.machine);
    add_fact(&facts, "kernel_release", system.release);
    add_fact(&facts, "kernel_start", kernel_start());
    add_fact(&facts, "boot", boot_id());
    add_text(&facts, "page_size=%d\ndaemon=%d\n", getpagesize(), getpid());
    add_text(&facts, "cpus=%ld\nring_offset=%" PRId64 "\n", sysconf(_SC_NPROCESSORS_ONLN), ring_offset());
    add_member(tar, "system", &facts);
    release(&facts);
}

/* Each line has a path and that file's bytes in hex. */
static void add_kernel_notes(struct buffer *tar)
{
    struct buffer lines = {0};
    glob_t found = {0};

    glob("/sys/kernel/notes", 0, NULL, &found);
    glob("/sys/module/*/notes/.note.gnu.build-id", GLOB_APPEND, NULL, &found);
    glob("/sys/module/*/sections/.text", GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer content = {0};

        add_file(&content, found.gl_pathv[i]);
        add_text(&lines, "%s\t", found.gl_pathv[i]);
        for (size_t k = 0; k < content.size; k++)
            add_text(&lines, "%02x", (unsigned char)content.data[k]);
        add(&lines, "\n", 1);
        release(&content);
    }
    globfree(&found);
    add_member(tar, "kernel-notes", &lines);
    release(&lines);
}

void add_identity(struct buffer *tar)
{
    add_system(tar);
    add_kernel_notes(tar);
    add_event_formats(tar);
}

static bool store_packed(const char *stem, const struct buffer *tar, enum priority priority)
{
    struct buffer packed = {0};
    char name[64];

    snprintf(name, sizeof name, "%s-%s", stem, boot_id());
    bool is_stored = add_gzipped(&packed, tar) && !store(name, &packed, priority);
    release(&packed);
    return is_stored;
}

/* Called again and again, since modules come and go. */
void note_running(void)
{
    static uint32_t stored;
    struct buffer tar = {0};

    add_identity(&tar);
    uint32_t sum = checksum(0, tar.data, tar.size);
    if (sum != stored && store_packed("running", &tar, stored ? ROUTINE : GRAVE))
        stored = sum;
    release(&tar);
}

void note_history(void)
{
    struct buffer tar = {0};

    add_history(&tar);
    if (!store_packed("history", &tar, ROUTINE))
        save_state();
    release(&tar);
}

/* Removes the notes of every boot. */
void note_stopped(void)
{
    glob_t found = {0};

    glob(path_of("%s/running-*", settings.directory), 0, NULL, &found);
    glob(path_of("%s/history-*", settings.directory), GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        remove_stored(strrchr(found.gl_pathv[i], '/') + 1);
    globfree(&found);
}

static bool is_new_record(const struct buffer *record)
{
    uint32_t sum = checksum(0, record->data, record->size);

    for (size_t i = 0; i < COUNT(state.pstore); i++)
        if (state.pstore[i] == sum)
            return false;
    memmove(state.pstore + 1, state.pstore, sizeof state.pstore - sizeof sum);
    state.pstore[0] = sum;
    return true;
}

static void drop_programs_messages(struct buffer *record)
{
    struct buffer kept = {0};

    for (char *rest = record->data, *line; (line = strsep(&rest, "\n"));)
        if (fnmatch(PROGRAMS_MESSAGE, line, 0) && fnmatch("<[0-9][0-9]*>[[]*", line, 0))
            add_text(&kept, "%s\n", line);
    release(record);
    *record = kept;
}

/* The records stay where they are, for whoever else wants them. Returns whether a new one is of a panic. */
static bool add_pstore(struct buffer *tar)
{
    glob_t found = {0};
    bool has_panic = false;

    if (!strstr(first_line("/sys/module/pstore/parameters/backend"), "null"))
        mount("pstore", "/sys/fs/pstore", "pstore", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    glob("/sys/fs/pstore/dmesg-*", 0, NULL, &found);
    glob("/sys/fs/pstore/console-*", GLOB_APPEND, NULL, &found);
    /* systemd-pstore has moved them there. */
    glob("/var/lib/systemd/pstore/dmesg-*", GLOB_APPEND, NULL, &found);
    glob("/var/lib/systemd/pstore/console-*", GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && i < COUNT(state.pstore) && tar->size < LARGEST_RECORDS; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        struct buffer record = {0};

        if (add_file(&record, found.gl_pathv[i]) && is_new_record(&record)) {
            has_panic |= !strncmp(record.data, "Panic#", strlen("Panic#"));
            drop_programs_messages(&record);
            if (*name == 'c')
                keep_last(&record, LAST_CONSOLE_BYTES);
            add_member(tar, path_of("pstore/%s", name), &record);
        }
        release(&record);
    }
    globfree(&found);
    return has_panic;
}

/* What a watchdog's driver says of the last reset. */
static const char *cause_of_reset(void)
{
    glob_t found = {0};
    unsigned long status = 0;

    glob("/sys/class/watchdog/*/bootstatus", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        status |= strtoul(first_line(found.gl_pathv[i]), NULL, 10);
    globfree(&found);
    if (status & WDIOF_OVERHEAT)
        return "overheat";
    if (status & WDIOF_POWERUNDER)
        return "undervoltage";
    return status & WDIOF_CARDRESET ? "watchdog" : "";
}

/* In a new directory, as after a factory reset, pstore's records may be of any age. They only count as seen. */
void save_reset(bool has_run_before)
{
    struct buffer tar = {0}, packed = {0};
    struct event event = event_of("reset", "");
    glob_t found = {0};
    char boot[40] = "", id[13];
    bool has_ring = find_ring(), has_panic = add_pstore(&tar) && has_run_before;

    if (!glob(path_of("%s/running-*", settings.directory), 0, NULL, &found))
        snprintf(boot, sizeof boot, "%s", strrchr(found.gl_pathv[0], '/') + strlen("/running-"));
    globfree(&found);
    bool was_running = *boot && strcmp(boot, boot_id());
    event.at = 0;
    strcpy(event.result, has_panic ? "panic" : cause_of_reset());
    if ((was_running || has_panic) && !count_if_refused(&event)) {
        random_id(id, sizeof id);
        if (was_running) {
            /* If the power fails before the note is gone, the next boot's copy of this incident has the same ID. */
            snprintf(id, sizeof id, "%.12s", boot + 24);
            add_file(&packed, path_of("%s/running-%s", settings.directory, boot));
            add_file(&packed, path_of("%s/history-%s", settings.directory, boot));
        }
        if (was_running && has_ring)
            drain_ring(true);
        save_parts(&event, id, &tar, &packed);
        forget_ring();
    }
    release(&tar);
    release(&packed);
    note_stopped();
}
