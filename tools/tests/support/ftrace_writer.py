"""Write events as the kernel's `trace` file has them."""


def switch(previous, state, following):
    (a, a_id), (b, b_id) = (entry.rsplit(":", 1) for entry in (previous, following))
    return (
        f"sched_switch: prev_comm={a} prev_pid={a_id} prev_prio=120 prev_state={state} ==> "
        f"next_comm={b} next_pid={b_id} next_prio=120"
    )


def waking(name, tid):
    return f"sched_waking: comm={name} pid={tid} prio=120 target_cpu=000"


def lines(*events):
    """Each is microseconds, the thread, the text, and perhaps a CPU and flags."""
    return "".join(
        f"{task:>20} [{cpu:03}] {flags} 5.{time:06}: {text}\n"
        for time, task, text, cpu, flags in ((*event, *(0, "d....")[len(event) - 3 :]) for event in events)
    )
