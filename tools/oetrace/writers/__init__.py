"""One writer for each output format. Each is imported only when it is asked for."""
