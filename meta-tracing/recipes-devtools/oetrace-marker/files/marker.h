/* SPDX-License-Identifier: MIT
 *
 * Marks a program's own spans, moments and counters for "oetrace report --view spans".
 *
 *     oetrace_begin("frame");  ...  oetrace_end();       on one thread; spans may nest
 *     oetrace_instant("deadline missed");
 *     oetrace_counter("queue", length);
 *     oetrace::Span span("frame");                       C++: until the end of the scope
 *
 * Each mark is one write() to the kernel's trace_marker, and leaves errno as it was. The first mark opens that file,
 * which only root may write unless the system allows more. If it cannot be opened, marks do nothing.
 * On a device with the black box and a kernel before 6.17, there is a second write(), to its ring.
 */
#ifndef OETRACE_MARKER_H
#define OETRACE_MARKER_H

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { OETRACE_NOT_OPENED = -2, OETRACE_LINE_BYTES = 256 };

static inline int oetrace_marker_file(int *shared, const char *path, const char *older_path)
{
    int earlier = __atomic_load_n(shared, __ATOMIC_RELAXED), file;

    if (earlier != OETRACE_NOT_OPENED)
        return earlier;
    file = open(path, O_WRONLY);
    if (file < 0 && older_path)
        file = open(older_path, O_WRONLY);
    /* Strict C has no O_CLOEXEC. */
    if (file >= 0)
        fcntl(file, F_SETFD, FD_CLOEXEC);
    if (__atomic_compare_exchange_n(shared, &earlier, file, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return file;
    /* Another thread was quicker. */
    if (file >= 0)
        close(file);
    return earlier;
}

static inline void oetrace_write_marker(char kind, const char *name, const char *ending)
{
    static int kernels = OETRACE_NOT_OPENED, black_boxs = OETRACE_NOT_OPENED;
    int callers_errno = errno, files[2];

    files[0] = oetrace_marker_file(&kernels, "/sys/kernel/tracing/trace_marker",
                                   "/sys/kernel/debug/tracing/trace_marker");
    /* The black box makes this link only where the kernel does not copy markers into its ring. */
    files[1] = oetrace_marker_file(&black_boxs, "/run/oetrace-blackbox/trace_marker", NULL);
    if (files[0] >= 0 || files[1] >= 0) {
        char line[OETRACE_LINE_BYTES];
        int length = snprintf(line, sizeof line, "%c|%d|%.200s%.24s", kind, (int)getpid(), name, ending), i;

        for (i = 0; i < 2; i++) {
            /* It fails while tracing is switched off, which is no fault of the program. */
            ssize_t written = files[i] < 0 ? 0 : write(files[i], line, (size_t)length);

            (void)written;
        }
    }
    errno = callers_errno;
}

static inline void oetrace_begin(const char *name)
{
    oetrace_write_marker('B', name, "");
}

static inline void oetrace_end(void)
{
    oetrace_write_marker('E', "", "");
}

static inline void oetrace_instant(const char *text)
{
    oetrace_write_marker('I', text, "");
}

static inline void oetrace_counter(const char *name, long long value)
{
    char ending[24];

    snprintf(ending, sizeof ending, "|%lld", value);
    oetrace_write_marker('C', name, ending);
}

#ifdef __cplusplus
namespace oetrace {
class Span {
public:
    explicit Span(const char *name) { oetrace_begin(name); }
    ~Span() { oetrace_end(); }
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
};
}
#endif

#endif
