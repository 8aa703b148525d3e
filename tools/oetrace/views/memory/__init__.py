"""Which memory was taken and not given back, by the kernel's own allocators."""
