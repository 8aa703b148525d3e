"""Find where probes go in the files of a device."""
