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
 */
#ifndef OETRACE_MARKER_H
#define OETRACE_MARKER_H

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { OETRACE_NOT_OPENED = -2, OETRACE_LINE_BYTES = 256 };

static inline int oetrace_marker_file(void)
{
    static int shared = OETRACE_NOT_OPENED;
    int earlier = __atomic_load_n(&shared, __ATOMIC_RELAXED), file;

    if (earlier != OETRACE_NOT_OPENED)
        return earlier;
    file = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
    if (file < 0)
        file = open("/sys/kernel/debug/tracing/trace_marker", O_WRONLY);
    /* Strict C has no O_CLOEXEC. */
    if (file >= 0)
        fcntl(file, F_SETFD, FD_CLOEXEC);
    if (__atomic_compare_exchange_n(&shared, &earlier, file, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return file;
    /* Another thread was quicker. */
    if (file >= 0)
        close(file);
    return earlier;
}

static inline void oetrace_write_marker(char kind, const char *name, const char *ending)
{
    int callers_errno = errno, file = oetrace_marker_file();

    if (file >= 0) {
        char line[OETRACE_LINE_BYTES];
        int length = snprintf(line, sizeof line, "%c|%d|%.200s%.24s", kind, (int)getpid(), name, ending);
        /* It fails while tracing is switched off, which is no fault of the program. */
        ssize_t written = write(file, line, (size_t)length);

        (void)written;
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
