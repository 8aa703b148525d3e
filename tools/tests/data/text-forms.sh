#!/bin/sh
# Wrote text-forms.tar.xz, as root in the Debian guest. It records one short trace, and prints it in every form.
set -u
mkdir -p /tmp/forms/ftrace /tmp/forms/clocks /tmp/forms/graph /tmp/forms/refused && cd /tmp/forms || exit
tracefs=/sys/kernel/tracing

mark() {
    echo "$1" >$tracefs/trace_marker
}

# Three frames, each with a step that sleeps, under a thread's name that looks like the columns after it.
work() {
    printf 'x-1 [0] 1.0: y' >/proc/self/comm
    for frame in 1 2 3; do
        mark "B|$$|frame"
        mark "B|$$|load a=1"
        sleep 0.02
        mark "E|$$"
        mark "C|$$|queue|$((frame * 10))"
        mark "I|$$|presented"
        mark "E|$$"
    done
    mark "free text"
    printf sh >/proc/self/comm
}

record() {
    echo >$tracefs/trace
    echo 1 >$tracefs/tracing_on
    "$@"
    echo 0 >$tracefs/tracing_on
}

# with_options FILE OPTION...: each is NAME or noNAME.
with_options() {
    file=$1
    shift
    for option; do echo "$option" >$tracefs/trace_options; done
    cat $tracefs/trace >"$file"
    for option; do
        case $option in no*) echo "${option#no}" ;; *) echo "no$option" ;; esac >$tracefs/trace_options
    done
}

echo 0 >$tracefs/tracing_on
echo 1 >$tracefs/options/record-tgid
for event in sched/sched_switch sched/sched_waking sched/sched_process_fork task power/cpu_idle; do
    echo 1 >$tracefs/events/$event/enable
done
for clock in counter uptime mono; do
    echo $clock >$tracefs/trace_clock
    record work
    with_options clocks/$clock
    with_options clocks/$clock-latency latency-format
    with_options clocks/$clock-verbose latency-format verbose
done
echo local >$tracefs/trace_clock
record work
with_options ftrace/record-tgid
echo 0 >$tracefs/options/record-tgid
with_options ftrace/plain
for option in latency-format noirq-info fields sym-offset sym-addr noannotate; do with_options ftrace/$option $option; done
with_options ftrace/verbose latency-format verbose
for option in nocontext-info raw hex; do with_options refused/$option $option; done
dmesg -c >/dev/null
echo z >/proc/sysrq-trigger
dmesg >ftrace/dump

echo 1 >/proc/sys/kernel/kptr_restrict
echo 1 >$tracefs/options/stacktrace
record work
with_options stacks.txt
trace-cmd extract -o stacks.dat
echo 0 >$tracefs/options/stacktrace
echo 0 >$tracefs/events/enable

echo ksys_read >$tracefs/set_graph_function
echo $$ >$tracefs/set_ftrace_pid
echo function_graph >$tracefs/current_tracer
read_a_little() { read -r _ </proc/uptime; }
record read_a_little
with_options graph/all funcgraph-abstime funcgraph-proc funcgraph-tail
with_options graph/default
with_options graph/nocpu funcgraph-abstime funcgraph-proc nofuncgraph-cpu
with_options graph/bare nofuncgraph-cpu nofuncgraph-overhead
with_options graph/latency funcgraph-abstime latency-format
with_options graph/noduration funcgraph-abstime nofuncgraph-duration
with_options graph/overrun funcgraph-overrun
echo nop >$tracefs/current_tracer
echo >$tracefs/set_graph_function
echo >$tracefs/set_ftrace_pid

trace-cmd start -B other -e sched:sched_switch -e sched:sched_waking
echo 1 >$tracefs/tracing_on
sleep 0.05
trace-cmd stop -B other
trace-cmd extract -B other -o instance.dat
trace-cmd reset

perf record -q -a -o marked.data -e ftrace:print -e sched:sched_switch -e sched:sched_waking -- sleep 5 &
sleep 4
echo 1 >$tracefs/tracing_on
work
wait
