"""The device being traced: this machine, or one behind ssh. All that either needs is a POSIX shell."""
