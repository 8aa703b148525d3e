/* SPDX-License-Identifier: MIT */
/* Choose the stacks to keep. The heap may lie right above one, so only a stack whose top is known is kept. */
#include "blackbox.h"

#include <elf.h>

enum {
    CRASHED_BYTES = 96 * KIB,
    OTHERS_BYTES = 8 * KIB,
    MOST_THREADS = 32,
    RED_ZONE = 128,
    LARGEST_FRAME = 1024 * KIB,
    DEEPEST_STACK = 8192 * KIB,
    SIGNAL_STACK_SEARCHED = 64 * KIB,
    TID_DISTANCE = 48,
    CONTEXT_WORDS = 56, /* From uc_stack to the end of the saved registers. The vector registers follow. */
    FRAME_BELOW_PC = 640, /* How far a signal's frame reaches from its saved pc, on every architecture. */
    FRAME_ABOVE_PC = 272,
};

static char window[SIGNAL_STACK_SEARCHED];

/* glibc and musl put a thread's descriptor on top of its stack. It has the TID beside a pointer to itself. */
static uint64_t descriptor_above(const struct core *core, uint64_t start, int tid)
{
    char chunk[16 * KIB];
    uint64_t end = segment_at(core, start)->end;

    for (uint64_t at = start & ~UINT64_C(7); at < end && at < start + DEEPEST_STACK; at += sizeof chunk / 2) {
        size_t size = read_memory(core, at, chunk, sizeof chunk);

        for (size_t offset = 0; offset + core->word <= size; offset += core->word) {
            size_t first = offset > TID_DISTANCE ? offset - TID_DISTANCE : 0;
            size_t last = offset + TID_DISTANCE + sizeof tid < size ? offset + TID_DISTANCE + sizeof tid : size;

            if (word_at(core, chunk + offset, 0) == at + offset && memmem(chunk + first, last - first, &tid, sizeof tid))
                return at + offset;
        }
    }
    return 0;
}

static bool has_a_guard(const struct core *core, const struct segment *stack)
{
    const struct segment *below = segment_at(core, stack->start - 1);

    return !below || !below->flags;
}

/* Whether that is a stack pointer of the thread's own stack. After an overflow it lies below that. */
static bool keep_own_stack(const struct core *core, int tid, uint64_t sp, size_t size)
{
    const struct segment *stack = core->segments, *end = stack + core->segment_count;

    while (stack < end && (stack->end <= sp || !(stack->flags & PF_W)))
        stack++;
    if (stack == end || sp + LARGEST_FRAME < stack->start)
        return false;
    uint64_t start = sp > stack->start ? sp : stack->start, top = 0;
    if (stack == segment_at(core, core->stack_top))
        top = core->stack_top;
    else if (tid != core->pid && has_a_guard(core, stack)) /* The main thread's descriptor is on no stack. */
        top = descriptor_above(core, start, tid);
    if (top <= start)
        return false;
    uint64_t bottom = start - stack->start > RED_ZONE ? start - RED_ZONE : stack->start;
    keep(core, bottom, top < start + size ? top : start + size);
    return true;
}

/* A handler may run on a stack of sigaltstack(). The signal's frame tells where that ends, and what it interrupted. */
static void keep_signal_stack(const struct core *core, const struct thread *thread)
{
    uint64_t sp = thread->sp;
    size_t words = read_memory(core, sp, window, sizeof window) / core->word;

    for (size_t i = 0; i + CONTEXT_WORDS < words; i++) {
        uint64_t bottom = word_at(core, window, i), size = word_at(core, window, i + 2), lowest = UINT64_MAX;
        uint64_t frame = sp + i * core->word, top = bottom + size;

        /* The frame is the first thing on that stack, so the top is at most its size away. */
        if (bottom > sp || (uint32_t)word_at(core, window, i + 1) > 1 || size > DEEPEST_STACK || top <= frame ||
            top - frame > 16 * KIB)
            continue;
        keep(core, sp, frame + CONTEXT_WORDS * core->word);
        /* Of the saved registers that point into the thread's own stack, the stack pointer is about the lowest. */
        for (size_t k = 3; k < CONTEXT_WORDS; k++) {
            uint64_t saved = word_at(core, window, i + k);

            if (saved < lowest && (saved < bottom || saved > top) &&
                keep_own_stack(core, thread->tid, saved, CRASHED_BYTES))
                lowest = saved;
        }
        return;
    }
}

/* A handler that raises its signal again has returned by the time that comes. Its frame still has the first signal. */
static void keep_frame_left_behind(const struct core *core, const struct thread *thread)
{
    uint64_t start = thread->sp - SIGNAL_STACK_SEARCHED / 4, lowest = 0, highest = 0;

    if (segment_at(core, start) != segment_at(core, thread->sp))
        return;
    /* As one range, since after a call of a null pointer every empty word is the pc. */
    for (size_t i = read_memory(core, start, window, thread->sp - start) / core->word; i--;)
        if (word_at(core, window, i) == thread->pc) {
            lowest = start + i * core->word;
            highest = highest ? highest : lowest;
        }
    if (highest && segment_at(core, lowest - FRAME_BELOW_PC) == segment_at(core, lowest))
        keep(core, lowest - FRAME_BELOW_PC, highest + FRAME_ABOVE_PC);
}

void keep_stacks(const struct core *core)
{
    const struct thread *crashed = core->threads;

    if (keep_own_stack(core, crashed->tid, crashed->sp, CRASHED_BYTES))
        keep_frame_left_behind(core, crashed);
    else
        keep_signal_stack(core, crashed);
    for (size_t i = 1; i < core->thread_count && i < MOST_THREADS; i++)
        keep_own_stack(core, core->threads[i].tid, core->threads[i].sp, OTHERS_BYTES);
}
