"""The framing of perf.data, which the recorder and the host's reader share. `formats.perf` gives it meaning."""
