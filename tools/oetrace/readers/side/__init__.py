"""Read what a recording has beside its engine's output."""
