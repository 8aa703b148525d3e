"""Follow tracepoints in order of time, whichever format they came in. `collector` is the way in."""
