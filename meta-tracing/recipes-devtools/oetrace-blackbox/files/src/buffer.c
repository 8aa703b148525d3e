/* SPDX-License-Identifier: MIT */
/* Bytes in memory, from which files are put together. */
#include "blackbox.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { TAR_BLOCK = 512, LARGEST_FILE = 4096 * KIB, GZIP_NICENESS = 10 };

static char *room_for(struct buffer *buffer, size_t size)
{
    if (buffer->size + size >= buffer->capacity) {
        buffer->capacity = (buffer->size + size) * 5 / 4 + 64;
        buffer->data = realloc(buffer->data, buffer->capacity);
        if (!buffer->data) {
            complain("out of memory");
            exit(1);
        }
    }
    return buffer->data + buffer->size;
}

static void grow_by(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    buffer->data[buffer->size] = 0;
}

/* Without data, it adds zeros. */
void add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = room_for(buffer, size);

    if (data)
        memcpy(end, data, size);
    else
        memset(end, 0, size);
    grow_by(buffer, size);
}

void add_text(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(room_for(buffer, size), size + 1, format, arguments);
    va_end(arguments);
    grow_by(buffer, size);
}

void add_fact(struct buffer *buffer, const char *key, const char *value)
{
    size_t start = buffer->size;

    if (!*value)
        return;
    add_text(buffer, "%s=%s", key, value);
    make_printable(buffer->data + start);
    add(buffer, "\n", 1);
}

/* Reads up to the limit or the end, and returns how much that was. */
size_t add_from(struct buffer *buffer, int fd, size_t limit)
{
    size_t total = 0;

    while (total < limit) {
        size_t wanted = limit - total < 4 * KIB ? limit - total : 4 * KIB;
        ssize_t size = read(fd, room_for(buffer, wanted), wanted);

        grow_by(buffer, size > 0 ? size : 0);
        if (size <= 0)
            break;
        total += size;
    }
    return total;
}

bool add_file(struct buffer *buffer, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    size_t size = add_from(buffer, fd, LARGEST_FILE);
    close(fd);
    return size > 0;
}

/* A ustar header, and the content in whole blocks. What is empty is left out. */
void add_member(struct buffer *tar, const char *name, const struct buffer *content)
{
    char header[TAR_BLOCK] = {0};
    unsigned sum = 0;

    if (!content->size)
        return;
    snprintf(header, 100, "%s", name);
    strcpy(header + 100, "0000600");
    snprintf(header + 124, 12, "%011o", (unsigned)content->size);
    memset(header + 148, ' ', 8);
    header[156] = '0';
    memcpy(header + 257, "ustar\00000", 8);
    for (size_t i = 0; i < sizeof header; i++)
        sum += (unsigned char)header[i];
    snprintf(header + 148, 8, "%06o", sum);
    add(tar, header, sizeof header);
    add(tar, content->data, content->size);
    add(tar, NULL, -content->size % TAR_BLOCK);
}

/* Such pieces can be joined, and are then one gzip file. */
bool add_gzipped(struct buffer *buffer, const struct buffer *content)
{
    int packed = memfd_create("packed", MFD_CLOEXEC), ends[2], status = -1;

    if (packed < 0 || pipe2(ends, O_CLOEXEC)) {
        close(packed);
        return false;
    }
    pid_t child = fork();
    if (!child) {
        setpriority(PRIO_PROCESS, 0, GZIP_NICENESS);
        dup2(ends[0], STDIN_FILENO);
        dup2(packed, STDOUT_FILENO);
        execlp("gzip", "gzip", NULL);
        _exit(127);
    }
    close(ends[0]);
    bool is_whole = child > 0 && write_all(ends[1], content->data, content->size);
    close(ends[1]);
    if (child > 0)
        waitpid(child, &status, 0);
    is_whole = is_whole && !status && !lseek(packed, 0, SEEK_SET) && add_from(buffer, packed, SIZE_MAX);
    close(packed);
    return is_whole;
}

void keep_last(struct buffer *buffer, size_t size)
{
    if (buffer->size > size) {
        memmove(buffer->data, buffer->data + buffer->size - size, size + 1);
        buffer->size = size;
    }
}

void release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
