/* SPDX-License-Identifier: MIT */
/* Read a core up to the end of its notes. The program may have another word size than we have. */
#include "blackbox.h"

#include <elf.h>

enum { COMMAND_BYTES = 80, PID_FROM_THE_END = 112 }; /* In NT_PRPSINFO. */
enum { LARGEST_HEAD = 16384 * KIB, ARM_TLS_NOTE = 0x401, ARM_PAC_MASK_NOTE = 0x406 };

/* Places among the registers of NT_PRSTATUS. */
static const struct machine {
    unsigned number, word, registers, pc, sp;
} machines[] = {
    {EM_AARCH64, 8, 34, 32, 31},
    {EM_ARM, 4, 18, 15, 13},
    {EM_X86_64, 8, 27, 16, 19},
    {EM_RISCV, 8, 32, 0, 2},
};

uint64_t word_at(const struct core *core, const void *data, size_t index)
{
    uint64_t wide;
    uint32_t narrow;

    memcpy(core->word == 8 ? (void *)&wide : &narrow, (const char *)data + index * core->word, core->word);
    return core->word == 8 ? wide : narrow;
}

/* Takes a program header. */
struct segment segment_in(const struct core *core, const char *header, uint32_t *type)
{
    Elf64_Phdr wide;
    Elf32_Phdr narrow;

    if (core->word == 8) {
        memcpy(&wide, header, sizeof wide);
    } else {
        memcpy(&narrow, header, sizeof narrow);
        wide = (Elf64_Phdr){narrow.p_type, narrow.p_flags, narrow.p_offset, narrow.p_vaddr, 0, narrow.p_filesz,
                            narrow.p_memsz, 0};
    }
    *type = wide.p_type;
    return (struct segment){wide.p_vaddr, wide.p_vaddr + wide.p_memsz, wide.p_offset, wide.p_vaddr + wide.p_filesz,
                            wide.p_flags};
}

static int by_start(const void *one, const void *other)
{
    uint64_t a = ((const struct segment *)one)->start, b = ((const struct segment *)other)->start;

    return (a > b) - (a < b);
}

static int containing(const void *key, const void *entry)
{
    const struct segment *segment = entry;
    uint64_t address = *(const uint64_t *)key;

    return (address >= segment->end) - (address < segment->start);
}

const struct segment *segment_at(const struct core *core, uint64_t address)
{
    return bsearch(&address, core->segments, core->segment_count, sizeof *core->segments, containing);
}

const struct mapped_file *file_at(const struct core *core, uint64_t address)
{
    for (size_t i = 0; i < core->file_count; i++)
        if (core->files[i].start <= address && address < core->files[i].end)
            return &core->files[i];
    return NULL;
}

/* Only what the kernel would dump, so that MADV_DONTDUMP and coredump_filter hold, and no device is read. */
size_t read_memory(const struct core *core, uint64_t address, void *data, size_t size)
{
    const struct segment *segment = segment_at(core, address);

    if (!segment || address >= segment->dumped_end)
        return 0;
    return core->read(core, address, data, size < segment->dumped_end - address ? size : segment->dumped_end - address);
}

void add_note(struct buffer *notes, const char *owner, uint32_t type, const void *content, size_t size)
{
    Elf32_Nhdr header = {strlen(owner) + 1, size, type};

    add(notes, &header, sizeof header);
    add(notes, owner, header.n_namesz);
    add(notes, NULL, -notes->size % 4);
    add(notes, content, size);
    add(notes, NULL, -notes->size % 4);
}

static void take_thread(struct core *core, const struct machine *machine, const char *note, size_t size)
{
    size_t registers = core->word == 8 ? 112 : 72;
    struct thread *thread = &core->threads[core->thread_count];
    int16_t signal;

    if (size < registers + machine->registers * core->word)
        return;
    memcpy(&signal, note + 12, sizeof signal);
    memcpy(&thread->tid, note + 16 + 2 * core->word, sizeof thread->tid);
    thread->registers = note + registers;
    thread->pc = word_at(core, thread->registers, machine->pc);
    thread->sp = word_at(core, thread->registers, machine->sp);
    if (!core->thread_count++)
        core->signal = signal;
}

static void take_auxiliary_vector(struct core *core, const char *note, size_t size)
{
    for (size_t i = 0; (i + 2) * core->word <= size; i += 2) {
        /* Above these random bytes lie the strings of the arguments and of the environment. */
        if (word_at(core, note, i) == AT_RANDOM)
            core->stack_top = word_at(core, note, i + 1);
        if (word_at(core, note, i) == AT_SYSINFO_EHDR)
            core->vdso = word_at(core, note, i + 1);
    }
}

static void take_files(struct core *core, const char *note, size_t size)
{
    uint64_t count = size < 2 * core->word ? 0 : word_at(core, note, 0);

    if (core->files || !count || count > size || (2 + 3 * count) * core->word > size)
        return;
    core->files = calloc(count, sizeof *core->files);
    const char *path = note + (2 + 3 * count) * core->word;
    for (size_t i = 0; core->files && i < count && path < note + size; i++, path += strlen(path) + 1)
        core->files[core->file_count++] = (struct mapped_file){
            word_at(core, note, 2 + 3 * i), word_at(core, note, 3 + 3 * i), word_at(core, note, 4 + 3 * i), path};
}

/* The last note is NT_PRPSINFO, which ends with the start of the command line. Passwords are passed there. */
static void blank_arguments(struct buffer *notes)
{
    char *end = notes->data + notes->size, *space = memchr(end - COMMAND_BYTES, ' ', COMMAND_BYTES);

    if (space)
        memset(space, 0, end - space);
}

/* Vector registers are left out: memcpy leaves pieces of the heap in them. */
static void take_note(struct core *core, const struct machine *machine, uint32_t type, const char *note, size_t size)
{
    if (type == ARM_TLS_NOTE || type == ARM_PAC_MASK_NOTE)
        add_note(&core->notes, "LINUX", type, note, size);
    if (type == NT_PRSTATUS || type == NT_PRPSINFO || type == NT_AUXV || type == NT_SIGINFO || type == NT_FILE)
        add_note(&core->notes, "CORE", type, note, size);
    if (type == NT_PRSTATUS)
        take_thread(core, machine, note, size);
    if (type == NT_PRPSINFO && size >= PID_FROM_THE_END) {
        memcpy(&core->pid, note + size - PID_FROM_THE_END, sizeof core->pid);
        blank_arguments(&core->notes);
    }
    if (type == NT_AUXV)
        take_auxiliary_vector(core, note, size);
    if (type == NT_FILE)
        take_files(core, note, size);
}

static bool take_notes(struct core *core, const struct machine *machine, const char *notes, size_t size)
{
    Elf32_Nhdr header;

    core->threads = calloc(1 + size / (machine->registers * core->word), sizeof *core->threads);
    for (uint64_t at = 0; core->threads && at + sizeof header <= size;) {
        memcpy(&header, notes + at, sizeof header);
        at += sizeof header + ((header.n_namesz + UINT64_C(3)) & ~3);
        if (at + header.n_descsz > size)
            break;
        take_note(core, machine, header.n_type, notes + at, header.n_descsz);
        at += (header.n_descsz + UINT64_C(3)) & ~3;
    }
    return core->thread_count;
}

static bool read_up_to(int fd, struct buffer *head, uint64_t end)
{
    if (head->size < end && end <= LARGEST_HEAD)
        add_from(head, fd, end - head->size);
    return head->size >= end;
}

/* All that it reads is in `head` afterwards, also where it fails. */
bool read_core_head(int fd, struct buffer *head, struct core *core)
{
    const struct machine *machine = NULL;
    struct segment notes = {0};

    if (!read_up_to(fd, head, sizeof(Elf64_Ehdr)) || memcmp(head->data, ELFMAG, SELFMAG))
        return false;
    const Elf64_Ehdr *wide = (const void *)head->data;
    const Elf32_Ehdr *narrow = (const void *)head->data;
    core->head = head;
    core->word = head->data[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    for (size_t i = 0; i < COUNT(machines); i++)
        if (machines[i].number == wide->e_machine && machines[i].word == core->word)
            machine = &machines[i];
    uint64_t table = core->word == 8 ? wide->e_phoff : narrow->e_phoff;
    size_t count = core->word == 8 ? wide->e_phnum : narrow->e_phnum;
    size_t entry = core->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    if (!machine || count == PN_XNUM || table > LARGEST_HEAD || !read_up_to(fd, head, table + count * entry))
        return false;

    core->register_count = machine->registers;
    core->segments = calloc(count + 1, sizeof *core->segments);
    if (!core->segments)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t type;
        struct segment segment = segment_in(core, head->data + table + i * entry, &type);

        if (type == PT_NOTE)
            notes = segment;
        if (type == PT_LOAD)
            core->segments[core->segment_count++] = segment;
    }
    /* Some kernels list them by size. */
    qsort(core->segments, core->segment_count, sizeof *core->segments, by_start);
    uint64_t size = notes.dumped_end - notes.start;
    return size <= LARGEST_HEAD && notes.offset <= LARGEST_HEAD && read_up_to(fd, head, notes.offset + size) &&
           take_notes(core, machine, head->data + notes.offset, size);
}
