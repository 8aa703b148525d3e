"""The text that `perf script` prints. It has no Build IDs, so its own names are all there is."""
