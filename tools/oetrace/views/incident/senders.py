"""Who sent a signal, by the ring."""

from oetrace.model.kernel_numbers import signal_name
from oetrace.model.trace import Trace
from oetrace.results.cells import thread_label


def sent_by(trace: Trace, pid: int, *signals: str) -> str:
    """Returns " from" and the other process that last sent it one of these, or nothing."""
    sent = trace.matching("signal_generate")
    is_by_a_process = (sent.ids("pid") == pid) & (sent.numbers("code") <= 0)  # The kernel's have positive codes.
    rows = zip(sent.rows[is_by_a_process].tolist(), sent.numbers("sig")[is_by_a_process].tolist(), strict=True)
    senders = [trace.threads[trace.events.thread[row]] for row, number in rows if signal_name(number) in signals]
    return "".join(f" from {thread_label(sender)}" for sender in senders[-1:] if sender.pid != pid)
