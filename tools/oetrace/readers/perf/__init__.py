"""perf.data, whose framing is in `oetrace.perfdata`."""
