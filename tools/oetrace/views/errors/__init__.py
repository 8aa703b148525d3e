"""Which failed system call most likely made a program fail."""
