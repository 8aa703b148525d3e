"""Who wakes the CPUs."""
