"""trace-cmd's binary format, in its versions 6 and 7."""
