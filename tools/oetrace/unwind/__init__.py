"""Rebuild user stacks on the host, for any device, from the registers and stack that perf copied."""
