"""oetrace side by side with its peers. scripts/benchmark runs it."""
