/* SPDX-License-Identifier: MIT */
/* What the parts of oetrace-blackbox share. docs/blackbox.md describes the program, and docs/formats.md its files. */
#ifndef BLACKBOX_H
#define BLACKBOX_H

#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN_DIRECTORY "/run/oetrace-blackbox"
#define KIB 1024u
#define SECOND UINT64_C(1000000000)
/* What systemd and others write to the kernel's log as "name[pid]: text". It may have whole command lines. */
#define PROGRAMS_MESSAGE "*[0-9]]: *"
#define DAY_SECONDS 86400
#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define PRINTS(place) __attribute__((format(printf, place, place + 1)))

/* buffer.c */

struct buffer {
    char *data; /* Null, or with a NUL after the last byte. */
    size_t size, capacity;
};

void add(struct buffer *buffer, const void *data, size_t size);
void add_text(struct buffer *buffer, const char *format, ...) PRINTS(2);
void add_fact(struct buffer *buffer, const char *key, const char *value);
size_t add_from(struct buffer *buffer, int fd, size_t limit);
bool add_file(struct buffer *buffer, const char *path);
void add_member(struct buffer *tar, const char *name, const struct buffer *content);
bool add_gzipped(struct buffer *buffer, const struct buffer *content);
void keep_last(struct buffer *buffer, size_t size);
void release(struct buffer *buffer);

/* system.c */

const char *path_of(const char *format, ...) PRINTS(1);
const char *first_line(const char *path);
bool write_all(int fd, const void *data, size_t size);
bool write_setting(const char *path, const char *value);
void make_printable(char *text);
uint32_t checksum(uint32_t start, const void *data, size_t size);
void random_id(char *id, size_t size);
uint64_t now(void);
void complain(const char *format, ...) PRINTS(1);

/* settings.c */

enum resource { MEMORY, CPU, IO, RESOURCES };
enum { MAX_MARKERS = 6 };
extern const char *const resource_names[RESOURCES];

extern struct settings {
    const char *directory, *release, *image, *id_file, *markers[MAX_MARKERS];
    unsigned room_kib, daily_kib, ring_kib, repeats, marker_count, pressure_seconds, pressure[RESOURCES];
} settings;

void read_settings(void);

/* message.c */

/* Something that may become an incident. */
struct event {
    char kind[12];
    char subject[128]; /* The program, the service, the resource or the text. */
    uint32_t place;    /* Tells one subject's faults apart. */
    int pid, signal, handler;
    uint64_t at;
    char service[128];           /* That the crashed program was in. */
    char result[32], status[16]; /* A service's, in systemd's words; the cause of a reset; why a crash has no core. */
    unsigned seconds, percent;   /* Of a pressure. */
};

struct event event_of(const char *kind, const char *subject);
int listen_for_events(void);
int send_event(const struct event *event, const struct buffer *core);
int receive_event(int listener, struct event *event, struct buffer *core);

/* core_head.c */

struct segment {
    uint64_t start, end, offset, dumped_end;
    uint32_t flags;
};

struct thread {
    int tid;
    uint64_t pc, sp;
    const char *registers;
};

struct mapped_file {
    uint64_t start, end, page;
    const char *path;
};

/* What a core has before its memory. */
struct core {
    const struct buffer *head;
    unsigned word; /* The size of a pointer. */
    int pid, signal;
    uint64_t stack_top, vdso;
    struct buffer notes; /* Those that an incident may hold. */
    struct segment *segments;
    struct thread *threads; /* The one that crashed is first. */
    struct mapped_file *files;
    size_t segment_count, thread_count, file_count, register_count;
    size_t (*read)(const struct core *core, uint64_t address, void *data, size_t size);
};

bool read_core_head(int fd, struct buffer *head, struct core *core);
uint64_t word_at(const struct core *core, const void *data, size_t index);
struct segment segment_in(const struct core *core, const char *header, uint32_t *type);
const struct segment *segment_at(const struct core *core, uint64_t address);
const struct mapped_file *file_at(const struct core *core, uint64_t address);
size_t read_memory(const struct core *core, uint64_t address, void *data, size_t size);
void add_note(struct buffer *notes, const char *owner, uint32_t type, const void *content, size_t size);

/* core_cutter.c, core_stacks.c and core_messages.c */

void keep(const struct core *core, uint64_t start, uint64_t end);
bool is_kept(uint64_t address);
void keep_stacks(const struct core *core);
uint32_t keep_last_words(struct core *core);
uint32_t cut_core(struct core *core, struct buffer *cut);

/* core_handler.c */

void take_core_pattern(void);
void restore_core_pattern(void);
int handle_core(char **arguments);

/* exits.c */

int listen_for_exits(void);
bool next_crash(int fd, struct event *event);
void note_service(int pid, const char *service);
void fill_in_failure(struct event *service);

/* ring.c */

bool find_ring(void);
void start_ring(void);
void stop_ring(void);
void drain_ring(bool is_of_the_last_boot);
void forget_ring(void);
void forget_old_ring(void);
void add_ring(struct buffer *tar, size_t limit);
void add_event_formats(struct buffer *tar);
int64_t ring_offset(void);
bool has_marker_fired(unsigned marker);
const char *name_of_thread(int tid);

/* kernel_log.c */

int open_kernel_log(void);
bool next_kernel_event(struct event *event);
void add_kernel_log(struct buffer *tar);

/* processes.c and history.c */

void add_counters(struct buffer *text);
void service_of(int pid, char *name, size_t size);
void sample_history(void);
void add_history(struct buffer *tar);

/* pressure.c */

bool next_pressure(struct event *event);
void measure_pressure(void);
const struct buffer *counters_before_pressure(void);

/* storage.c */

/* How many eighths of the day's budget may be used up once such a file is written. */
enum priority { ROUTINE = 4, GRAVE = 6, COUNTS = 7, BOOKKEEPING = 8 };

const char *store(const char *name, const struct buffer *content, enum priority priority);
const char *refusal_of(size_t size, enum priority priority);
void save_state(void);
void keep_to_room(void);
void remove_stored(const char *name);
bool open_storage(void);

/* state.c */

struct tally {
    uint32_t key;
    unsigned kept, counted;
    char kind[12], subject[40];
};

extern struct state {
    char device[33];
    unsigned sequence;                 /* Of the last incident. */
    uint64_t day_start, day_seconds;   /* By the wall clock; and how long the device has run since. */
    uint64_t written;                  /* In this day. */
    uint32_t release, pstore[16];      /* Checksums: of the release, and of the records that have been seen. */
    char repeats_name[64];             /* Of the day's file of counts. */
    char refusal[64];                  /* Why the day's last fault was counted, unless for being a repeat. */
    struct tally tallies[48];
    unsigned tally_count;
} state;

bool load_state(void);
void write_state(struct buffer *text);
bool is_day_over(void);
void start_day(void);
void start_tallies(void);
struct tally *tally_of(const struct event *event);

/* incident.c and boot.c */

extern bool has_unsaved_counts;

const char *save_incident(const struct event *event, const struct buffer *core);
void count_only(const struct event *event);
const char *count_if_refused(const struct event *event);
const char *save_parts(const struct event *event, const char *id, const struct buffer *members,
                       const struct buffer *packed);
void save_counts(void);
const char *boot_id(void);
void add_system(struct buffer *tar);
void add_identity(struct buffer *tar);
void save_reset(bool has_run_before);
void note_running(void);
void note_history(void);
void note_stopped(void);

/* daemon.c */

int run_daemon(bool detaches);

#endif
