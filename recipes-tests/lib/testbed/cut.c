/* cut CORE >SMALL: the black box's cutter, with the memory taken from a whole core in place of the live process. */
#include "blackbox.h"

static int file;

static size_t read_from_file(const struct core *core, uint64_t address, void *data, size_t size)
{
    const struct segment *segment = segment_at(core, address);
    ssize_t count = pread(file, data, size, segment->offset + address - segment->start);

    return count > 0 ? count : 0;
}

int main(int count, char **arguments)
{
    struct buffer head = {0}, cut = {0};
    struct core core = {.read = read_from_file};

    file = open(arguments[count - 1], O_RDONLY);
    if (!read_core_head(file, &head, &core))
        return 3;
    cut_core(&core, &cut);
    return !write_all(STDOUT_FILENO, cut.data, cut.size);
}
