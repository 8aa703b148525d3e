"""The rows of `Findings`. Durations are nanoseconds, and `at` is nanoseconds from the start of the trace."""
