# SPDX-License-Identifier: MIT
#
# The groups that TRACING_KERNEL_FEATURES chooses from. Each stands alone.
# NAME turns an option on, NAME=n turns it off, and A|B turns on A unless one of the two is on already.
# A kernel cannot have a group without its REQUIRED options. OPTIONAL ones exist only in some versions or architectures.

TRACING_KERNEL_REQUIRED[perf] ?= "PERF_EVENTS KALLSYMS FTRACE TRACEPOINTS EVENT_TRACING"
TRACING_KERNEL_OPTIONAL[perf] ?= "HIGH_RES_TIMERS ENABLE_DEFAULT_TRACERS \
                                  HW_PERF_EVENTS ARM_PMU ARM_PMUV3 RISCV_PMU RISCV_PMU_SBI"

TRACING_KERNEL_REQUIRED[ftrace] ?= "FTRACE TRACEPOINTS EVENT_TRACING KALLSYMS FUNCTION_TRACER DYNAMIC_FTRACE"
TRACING_KERNEL_OPTIONAL[ftrace] ?= "FTRACE_SYSCALLS"

TRACING_KERNEL_REQUIRED[function-graph] ?= "FTRACE KALLSYMS FUNCTION_TRACER DYNAMIC_FTRACE FUNCTION_GRAPH_TRACER"

TRACING_KERNEL_REQUIRED[probes] ?= "FTRACE PERF_EVENTS KALLSYMS KPROBES KPROBE_EVENTS UPROBES UPROBE_EVENTS"
TRACING_KERNEL_OPTIONAL[probes] ?= "EPROBE_EVENTS"

TRACING_KERNEL_REQUIRED[triggers] ?= "FTRACE TRACEPOINTS EVENT_TRACING HIST_TRIGGERS SYNTH_EVENTS"

TRACING_KERNEL_REQUIRED[lttng] ?= "MODULES KALLSYMS HIGH_RES_TIMERS FTRACE TRACEPOINTS KPROBES"
TRACING_KERNEL_OPTIONAL[lttng] ?= "DEBUG_KERNEL ENABLE_DEFAULT_TRACERS KALLSYMS_ALL"

# A core with each file's first page has its Build IDs. Since Linux 5.14, an oops can print them too.
TRACING_KERNEL_REQUIRED[crashes] ?= "COREDUMP ELF_CORE CORE_DUMP_DEFAULT_ELF_HEADERS KALLSYMS"
TRACING_KERNEL_OPTIONAL[crashes] ?= "STACKTRACE_BUILD_ID"

# PROC_EVENTS tells of crashes that leave no core, and WATCHDOG_SYSFS of a watchdog's reset.
TRACING_KERNEL_REQUIRED[blackbox] ?= "FTRACE TRACEPOINTS EVENT_TRACING KALLSYMS PRINTK NET UNIX SIGNALFD \
                                      COREDUMP ELF_CORE CORE_DUMP_DEFAULT_ELF_HEADERS PSI PSTORE"
TRACING_KERNEL_OPTIONAL[blackbox] ?= "ENABLE_DEFAULT_TRACERS MISC_FILESYSTEMS PSTORE_RAM PSTORE_CONSOLE MEMFD_CREATE \
                                      CONNECTOR PROC_EVENTS WATCHDOG_SYSFS TASKSTATS TASK_XACCT TASK_IO_ACCOUNTING \
                                      STACKTRACE_BUILD_ID"

# Reduced DWARF lacks types that debuggers need, and split DWARF stays behind in the build tree.
# Since Linux 5.18, DEBUG_INFO follows from the choice of a DWARF version.
TRACING_KERNEL_REQUIRED[debug-info] ?= "DEBUG_INFO DEBUG_INFO_REDUCED=n DEBUG_INFO_SPLIT=n"
TRACING_KERNEL_OPTIONAL[debug-info] ?= "DEBUG_KERNEL DEBUG_INFO_NONE=n \
                                        DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT|DEBUG_INFO_DWARF4|DEBUG_INFO_DWARF5"

# Options that decide what a product allows. Only a group that the user named turns them on.
TRACING_KERNEL_ONLY_BY_NAME ?= "MODULES"

# Options that would default to on once ours make them visible, and that cost time or memory at run time.
# A value in the kernel's own configuration is kept, and so is one that a group in use asks for.
TRACING_KERNEL_KEEP_OFF ?= "DEBUG_MISC DEBUG_PREEMPT RCU_TRACE SCHED_DEBUG FUNCTION_GRAPH_TRACER \
                            EPROBE_EVENTS KPROBE_EVENTS UPROBE_EVENTS"
