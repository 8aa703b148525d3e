"""What the readers of tracepoints share: they hand in events, and get scheduling, spans and calls made of them."""
