"""The text of the kernel's tracefs, of an oops that dumps it, and of `trace-cmd report`."""
