# SPDX-License-Identifier: MIT
# The files of `oetrace record`.

require oetrace.inc

OETRACE_MODULES += "\
    atomic cli/connecting cli/record heaptrack_raw perfdata/__init__ perfdata/container perfdata/mmap_record \
    record/__init__ record/device record/probe record/recorder record/request record/session record/supervisor \
    record/tracefs record/engines/__init__ record/engines/base record/engines/ftrace record/engines/heaptrack \
    record/engines/lttng record/engines/perf record/engines/perfetto record/engines/perfetto_config \
    record/engines/perfetto_heap record/engines/perfetto_output record/runpath recording target/__init__ target/base wire \
"
OETRACE_DATA = "\
    record/supervisor.sh record/templates/base.cfg record/templates/blocked.cfg record/templates/cpu.cfg \
    record/templates/funcgraph.cfg record/templates/heap.cfg record/templates/sched.cfg record/templates/system.cfg \
"
