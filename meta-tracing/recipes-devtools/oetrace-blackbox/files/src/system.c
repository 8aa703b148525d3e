/* SPDX-License-Identifier: MIT */
/* Small files, the clock and the system log. */
#include "blackbox.h"

#include <stdarg.h>
#include <syslog.h>
#include <time.h>

/* The result holds until the fourth call after this one. */
const char *path_of(const char *format, ...)
{
    static char paths[4][PATH_MAX];
    static unsigned turn;
    char *path = paths[turn++ % COUNT(paths)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return path;
}

/* Empty if the file cannot be read. The result holds until the next call. */
const char *first_line(const char *path)
{
    static char line[512];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, line, sizeof line - 1);

    if (fd >= 0)
        close(fd);
    line[size > 0 ? size : 0] = 0;
    line[strcspn(line, "\n")] = 0;
    return line;
}

bool write_all(int fd, const void *data, size_t size)
{
    for (const char *rest = data; size;) {
        ssize_t written = write(fd, rest, size);

        if (written <= 0)
            return false;
        rest += written;
        size -= written;
    }
    return true;
}

/* For files of /proc and tracefs. Without O_TRUNC, which would clear a list. */
bool write_setting(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = fd >= 0 && write_all(fd, value, strlen(value));

    if (fd >= 0)
        close(fd);
    return is_written;
}

/* A name may hold anything, and must not end a line or a column. */
void make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            *text = '?';
}

/* FNV-1a. */
uint32_t checksum(uint32_t start, const void *data, size_t size)
{
    uint32_t sum = start ^ 0x811c9dc5;

    for (size_t i = 0; i < size; i++)
        sum = (sum ^ ((const unsigned char *)data)[i]) * 0x01000193;
    return sum;
}

/* Hex digits, and a NUL. */
void random_id(char *id, size_t size)
{
    const char *uuid = first_line("/proc/sys/kernel/random/uuid");

    for (; *uuid && size > 1; uuid++)
        if (*uuid != '-') {
            *id++ = *uuid;
            size--;
        }
    *id = 0;
}

/* Since the boot, in nanoseconds. */
uint64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsyslog(LOG_WARNING, format, arguments);
    va_end(arguments);
}
