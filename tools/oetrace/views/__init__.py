"""Answers from a named trace: weighted stacks, hot functions, differences and symbol coverage."""
