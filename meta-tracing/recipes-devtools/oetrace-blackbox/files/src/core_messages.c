/* SPDX-License-Identifier: MIT */
/* Why a program aborted: glibc's message, and an uncaught C++ exception. Nothing else of the heap is kept. */
#include "blackbox.h"

#include <ctype.h>
#include <elf.h>

enum { PAGE = 4096, LARGEST_MESSAGE = 64 * KIB, MESSAGE_NOTE = 1, SEARCHED_STACK = 8 * KIB, DEEPEST_TYPE = 6 };

static size_t heap_left = KIB;
static uint32_t fingerprint;

/* Numbers in a message differ from one crash to the next, so only its other characters count. */
static size_t text_length(const char *text, size_t size)
{
    size_t length = strnlen(text, size < heap_left ? size : heap_left);

    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' && !isspace((unsigned char)text[i]))
            return 0;
    for (size_t i = 0; i < length; i++)
        if (!isxdigit((unsigned char)text[i]))
            fingerprint = checksum(fingerprint, text + i, 1);
    return length;
}

/* It has a mapping of its own: the size of that, the text, and zeros. */
static bool take_glibcs_message(struct core *core, uint64_t address)
{
    struct {
        uint32_t size;
        char text[PAGE - sizeof(uint32_t)];
    } message;

    if (read_memory(core, address, &message, PAGE) < PAGE || !message.size || message.size % PAGE ||
        message.size > LARGEST_MESSAGE)
        return false;
    for (size_t i = strnlen(message.text, sizeof message.text); i < sizeof message.text; i++)
        if (message.text[i])
            return false;
    size_t length = text_length(message.text, sizeof message.text);
    if (length)
        add_note(&core->notes, "OETRACE", MESSAGE_NOTE, message.text, length);
    heap_left -= length;
    return length;
}

/* The device has no symbol for __abort_msg, so each pointer to a page in glibc's data and bss is tried. */
static void find_glibcs_message(struct core *core)
{
    for (const struct mapped_file *file = core->files; file < core->files + core->file_count; file++) {
        const struct segment *data = segment_at(core, file->start), *bss = segment_at(core, file->end);
        char page[PAGE];

        if (!strstr(file->path, "/libc.so.6") || !data || !(data->flags & PF_W))
            continue;
        uint64_t end = bss && bss->end - bss->start <= 1024 * KIB ? bss->end : file->end;
        for (uint64_t at = file->start; at < end && read_memory(core, at, page, PAGE) == PAGE; at += PAGE)
            for (size_t i = 0; i < PAGE / core->word; i++)
                if (word_at(core, page, i) % PAGE == 0 && take_glibcs_message(core, word_at(core, page, i)))
                    return;
    }
}

static uint64_t pointer_at(const struct core *core, uint64_t address)
{
    char word[8];

    return read_memory(core, address, word, core->word) == core->word ? word_at(core, word, 0) : 0;
}

static bool is_constant(const struct core *core, uint64_t address)
{
    const struct segment *segment = segment_at(core, address);

    return segment && !(segment->flags & PF_W) && file_at(core, address);
}

/* A type_info or a vtable, with those that it points to. The loader has relocated them, so no store has their words. */
static void keep_type(const struct core *core, uint64_t address, unsigned depth)
{
    static uint64_t seen[256];
    static size_t count;

    if (!depth || count == COUNT(seen) || !is_constant(core, address) || !pointer_at(core, address + core->word))
        return;
    for (size_t i = 0; i < count; i++)
        if (seen[i] == address + depth)
            return;
    seen[count++] = address + depth;
    keep(core, address - core->word, address);
    keep(core, address, address + 7 * core->word);
    for (int i = -1; i < 7; i++)
        keep_type(core, pointer_at(core, address + (int64_t)i * core->word), depth - 1);
}

static void keep_heap(const struct core *core, uint64_t start, size_t size)
{
    if (size <= heap_left) {
        keep(core, start, start + size);
        heap_left -= size;
    }
}

/* The pointer at that address, if it leads to a text, with that text. */
static void keep_what(const struct core *core, uint64_t address)
{
    uint64_t what = pointer_at(core, address);
    char text[KIB];

    if (heap_left <= core->word + 1)
        return;
    size_t length = text_length(text, read_memory(core, what, text, heap_left - core->word - 1));
    if (length || is_constant(core, what))
        keep_heap(core, address, core->word);
    if (length)
        keep_heap(core, what, length + 1);
}

/* `header` may be a __cxa_exception. These offsets are those in postmortem/exceptions.py. */
static void keep_exception(const struct core *core, uint64_t header)
{
    const bool is_wide = core->word == 8;
    const uint64_t references = is_wide ? 16 : 8, handlers = is_wide ? 40 : 20, unwind_header = is_wide ? 80 : 32;
    const uint64_t object = header + (is_wide ? 112 : 120);
    char class[8];

    if (read_memory(core, header + unwind_header, class, sizeof class) < sizeof class ||
        (is_wide ? memcmp(class + 1, "++CCUNG", 7) : memcmp(class, "GNUCC++", 7)) || is_kept(header + unwind_header))
        return;
    if ((uint32_t)pointer_at(core, header + handlers) == 0)
        return;
    keep_heap(core, header - references, object - header + references);
    uint64_t thrown = object;
    if (class[is_wide ? 0 : 7]) { /* std::rethrow_exception threw this one, which refers to the first. */
        thrown = pointer_at(core, header);
        keep_heap(core, thrown - (object - header) - references, object - header + references);
    }
    keep_type(core, pointer_at(core, thrown - (object - header)), DEEPEST_TYPE);
    if (is_constant(core, pointer_at(core, thrown))) {
        keep_heap(core, thrown, core->word);
        keep_type(core, pointer_at(core, thrown), DEEPEST_TYPE);
        keep_what(core, thrown + core->word);
    }
}

static void keep_exception_near(const struct core *core, uint64_t pointer)
{
    const struct segment *segment = segment_at(core, pointer);

    if (!segment || !(segment->flags & PF_W) || pointer % core->word || is_kept(pointer))
        return;
    keep_exception(core, pointer);
    keep_exception(core, pointer - (core->word == 8 ? 80 : 32));
    keep_exception(core, pointer + 2 * core->word);
}

static void keep_exceptions_in(const struct core *core, uint64_t start)
{
    char stack[SEARCHED_STACK];
    size_t size = read_memory(core, start, stack, sizeof stack);

    for (size_t i = 0; i < size / core->word; i++)
        keep_exception_near(core, word_at(core, stack, i));
}

/* Returns a checksum of what they say. */
uint32_t keep_last_words(struct core *core)
{
    const struct thread *crashed = core->threads;

    find_glibcs_message(core);
    size_t without_an_exception = heap_left;
    for (size_t i = 0; i < core->register_count; i++)
        keep_exception_near(core, word_at(core, crashed->registers, i));
    keep_exceptions_in(core, crashed->sp);
    if (heap_left == without_an_exception && is_kept(crashed->sp)) {
        /* Only what has returned may still have its address. That part of the stack is stale, and otherwise left out. */
        keep_exceptions_in(core, crashed->sp - SEARCHED_STACK);
        if (heap_left < without_an_exception)
            keep(core, crashed->sp - SEARCHED_STACK, crashed->sp);
    }
    return fingerprint;
}
