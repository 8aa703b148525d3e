/* SPDX-License-Identifier: MIT */
/* Every write to the directory: whole or not at all, within the budget and the room, and never the disk's last bytes. */
#include "blackbox.h"

#include <dirent.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define UNFINISHED ".unfinished"

enum {
    BLOCK = 4 * KIB,
    FILE_OVERHEAD = 64 * KIB, /* What ext4 writes beside the content to make, sync and rename a file. */
    STATE_COST = BLOCK + FILE_OVERHEAD,
    BOOKKEEPING_ROOM = 64 * KIB,
    MOST_LEFT_FREE = 64 * KIB * KIB,
};

static dev_t disk_at_start;
static uint64_t state_saved_at;

static uint64_t in_blocks(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static uint64_t budget_for(enum priority priority)
{
    return (uint64_t)settings.daily_kib * KIB * priority / BOOKKEEPING;
}

/* Only for a moment, or the product could not unmount the partition. While it is unmounted, nothing is written. */
static int open_directory(void)
{
    struct stat status;
    int fd = open(settings.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 && !stat(dirname((char *)path_of("%s", settings.directory)), &status) && status.st_dev == disk_at_start &&
        !mkdir(settings.directory, 0700))
        fd = open(settings.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) || status.st_dev != disk_at_start)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

bool open_storage(void)
{
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof path, "%s", settings.directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
        *slash = 0;
        if (!mkdir(path, 0755))
            chmod(path, 0755); /* Others may need it, and our umask would shut them out. */
    }
    if ((mkdir(path, 0700) && errno != EEXIST) || stat(path, &status))
        return false;
    disk_at_start = status.st_dev;
    return true;
}

static bool replace(const char *name, const struct buffer *content)
{
    int directory = open_directory();

    unlinkat(directory, UNFINISHED, 0);
    int fd = openat(directory, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_whole = fd >= 0 && write_all(fd, content->data, content->size) && !fsync(fd) &&
                    !renameat(directory, UNFINISHED, directory, name);
    int cause = errno;

    close(fd);
    if (is_whole)
        fsync(directory);
    else
        unlinkat(directory, UNFINISHED, 0);
    close(directory);
    errno = cause;
    return is_whole;
}

static bool write_out_state(void)
{
    struct buffer text = {0};

    state.written += STATE_COST;
    write_state(&text);
    bool is_written = replace("state", &text);
    release(&text);
    state_saved_at = now();
    return is_written;
}

/* The last eighth of the budget is spread over the day, so that a device without a clock still reaches the next one. */
void save_state(void)
{
    uint64_t spacing = DAY_SECONDS * SECOND * STATE_COST / (budget_for(BOOKKEEPING) - budget_for(COUNTS));

    if (state.written + STATE_COST <= budget_for(COUNTS) ||
        (state.written + STATE_COST <= budget_for(BOOKKEEPING) && now() - state_saved_at >= spacing))
        write_out_state();
}

/* Returns why it cannot be written, or null. */
const char *refusal_of(size_t size, enum priority priority)
{
    struct statvfs disk;

    if (state.written + STATE_COST + FILE_OVERHEAD + in_blocks(size) > budget_for(priority))
        return "the day's budget of writes is used up";
    if (in_blocks(size) + BOOKKEEPING_ROOM > (uint64_t)settings.room_kib * KIB)
        return "it is larger than the room for incidents";
    int directory = open_directory(), has_failed = fstatvfs(directory, &disk);
    close(directory);
    if (has_failed)
        return "the directory's partition is not mounted";
    uint64_t twentieth = (uint64_t)disk.f_blocks * disk.f_frsize / 20;
    uint64_t left_free = twentieth < MOST_LEFT_FREE ? twentieth : MOST_LEFT_FREE;
    if (disk.f_blocks && (uint64_t)disk.f_bavail * disk.f_frsize < size + left_free)
        return "the disk is nearly full";
    return NULL;
}

/* The state goes first, so that no power cut makes a write free of charge. Returns why it failed, or null. */
const char *store(const char *name, const struct buffer *content, enum priority priority)
{
    const char *refusal = refusal_of(content->size, priority);

    if (refusal)
        return refusal;
    state.written += FILE_OVERHEAD + in_blocks(content->size);
    return write_out_state() && replace(name, content) ? NULL : strerror(errno);
}

static int is_an_incident(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');

    return suffix && !strcmp(suffix, ".incident");
}

/* Removes the oldest incidents that no longer fit. Their names start with their numbers. */
void keep_to_room(void)
{
    struct dirent **entries;
    int directory = open_directory(), count = scandir(settings.directory, &entries, is_an_incident, alphasort);
    uint64_t size = BOOKKEEPING_ROOM;

    for (int i = count - 1; i >= 0; i--) {
        struct stat file;

        if (!fstatat(directory, entries[i]->d_name, &file, AT_SYMLINK_NOFOLLOW))
            size += in_blocks(file.st_size);
        if (size > (uint64_t)settings.room_kib * KIB)
            unlinkat(directory, entries[i]->d_name, 0);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    close(directory);
}

void remove_stored(const char *name)
{
    int directory = open_directory();

    if (!unlinkat(directory, name, 0))
        fsync(directory);
    close(directory);
}
