"""Logs with stacks in them. Lines are matched by their ends, so whatever a logger puts in front does not matter."""
