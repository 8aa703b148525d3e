/* SPDX-License-Identifier: MIT */
/* Write a core that lists every mapping, and has the memory of only some ranges. */
#include "blackbox.h"

#include <elf.h>
#include <signal.h>

enum { HEAD_BYTES = 4096, LARGEST_NOTE = 256 };

static struct range {
    uint64_t start, end;
} ranges[2048];
static size_t range_count;

/* As far as it lies in the segment of its start. */
void keep(const struct core *core, uint64_t start, uint64_t end)
{
    const struct segment *segment = segment_at(core, start);

    if (segment && start < end && start < segment->dumped_end && range_count < COUNT(ranges))
        ranges[range_count++] = (struct range){start, end < segment->dumped_end ? end : segment->dumped_end};
}

bool is_kept(uint64_t address)
{
    for (size_t i = 0; i < range_count; i++)
        if (ranges[i].start <= address && address < ranges[i].end)
            return true;
    return false;
}

/* An ELF file's headers and its notes, which have its Build ID. */
static void keep_head(const struct core *core, uint64_t start)
{
    union {
        char bytes[HEAD_BYTES];
        Elf64_Ehdr wide;
        Elf32_Ehdr narrow;
    } head;

    if (read_memory(core, start, &head, sizeof head) < sizeof head || memcmp(head.bytes, ELFMAG, SELFMAG))
        return;
    uint64_t table = core->word == 8 ? head.wide.e_phoff : head.narrow.e_phoff, bias = 0;
    size_t count = core->word == 8 ? head.wide.e_phnum : head.narrow.e_phnum;
    size_t entry = core->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    if (table > HEAD_BYTES || table + count * entry > HEAD_BYTES)
        return;
    uint64_t end = table + count * entry;
    for (size_t i = count; i--;) {
        uint32_t type;
        struct segment segment = segment_in(core, head.bytes + table + i * entry, &type);

        if (type == PT_LOAD)
            bias = start - (segment.start - segment.offset);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t type;
        struct segment notes = segment_in(core, head.bytes + table + i * entry, &type);
        uint64_t size = notes.dumped_end - notes.start;

        if (type == PT_NOTE && notes.offset + size <= HEAD_BYTES)
            end = end > notes.offset + size ? end : notes.offset + size;
        else if (type == PT_NOTE && size <= LARGEST_NOTE && file_at(core, bias + notes.start))
            keep(core, bias + notes.start, bias + notes.dumped_end); /* patchelf has moved them. */
    }
    keep(core, start, start + end);
}

static int by_start(const void *one, const void *other)
{
    uint64_t a = ((const struct range *)one)->start, b = ((const struct range *)other)->start;

    return (a > b) - (a < b);
}

/* Splits each segment where a kept range starts. Offsets count from the start of `memory`. */
static void add_pieces(const struct core *core, struct buffer *pieces, struct buffer *memory)
{
    size_t next = 0;

    qsort(ranges, range_count, sizeof *ranges, by_start);
    for (const struct segment *whole = core->segments; whole < core->segments + core->segment_count; whole++)
        for (uint64_t start = whole->start; start < whole->end;) {
            uint64_t kept_end = start;

            for (; next < range_count && ranges[next].start <= kept_end && ranges[next].start < whole->end; next++)
                kept_end = kept_end > ranges[next].end ? kept_end : ranges[next].end;
            uint64_t end = next < range_count && ranges[next].start < whole->end ? ranges[next].start : whole->end;
            size_t offset = memory->size;
            add(memory, NULL, kept_end - start);
            memory->size = offset + read_memory(core, start, memory->data + offset, kept_end - start);
            struct segment piece = {start, end, offset, start + (memory->size - offset), whole->flags};
            add(pieces, &piece, sizeof piece);
            start = end;
        }
}

static void add_program_header(const struct core *core, struct buffer *cut, uint32_t type, struct segment segment)
{
    uint64_t dumped = segment.dumped_end - segment.start, size = segment.end - segment.start;
    Elf64_Phdr wide = {type, segment.flags, segment.offset, segment.start, 0, dumped, size, type == PT_NOTE ? 4 : 1};
    Elf32_Phdr narrow = {type, segment.offset, segment.start, 0, dumped, size, segment.flags, wide.p_align};

    add(cut, core->word == 8 ? (void *)&wide : &narrow, core->word == 8 ? sizeof wide : sizeof narrow);
}

static void write_core(const struct core *core, struct buffer *cut)
{
    struct buffer pieces = {0}, memory = {0};

    add_pieces(core, &pieces, &memory);
    size_t count = pieces.size / sizeof(struct segment);
    size_t header = core->word == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    size_t notes = header + (count + 1) * (core->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
    if (count + 1 < PN_XNUM) {
        add(cut, core->head->data, header);
        if (core->word == 8)
            ((Elf64_Ehdr *)cut->data)->e_phnum = count + 1;
        else
            ((Elf32_Ehdr *)cut->data)->e_phnum = count + 1;
        add_program_header(core, cut, PT_NOTE, (struct segment){.offset = notes, .dumped_end = core->notes.size});
        for (size_t i = 0; i < count; i++) {
            struct segment piece = ((struct segment *)pieces.data)[i];

            piece.offset += notes + core->notes.size;
            add_program_header(core, cut, PT_LOAD, piece);
        }
        add(cut, core->notes.data, core->notes.size);
        add(cut, memory.data, memory.size);
    }
    release(&pieces);
    release(&memory);
}

enum { LAST_OF_A_STACK = 512 };

/* Returns a number that is the same when the program crashes in the same way again. */
uint32_t cut_core(struct core *core, struct buffer *cut)
{
    uint64_t pc = core->threads[0].pc;
    const struct mapped_file *code = file_at(core, pc);

    keep_stacks(core);
    uint32_t words = core->signal == SIGABRT ? keep_last_words(core) : 0;
    keep_head(core, core->vdso);
    for (size_t i = 0; i < core->file_count; i++)
        if (!core->files[i].page)
            keep_head(core, core->files[i].start);
    write_core(core, cut);
    /* Where in a recursion the stack runs out is chance. */
    const struct segment *below = segment_at(core, core->threads[0].sp - LAST_OF_A_STACK);
    if (core->signal == SIGSEGV && !(below && below->flags & PF_W))
        return UINT32_MAX;
    return words ^ (code ? pc - code->start : 0);
}
