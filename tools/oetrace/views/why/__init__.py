"""A check of each resource for use, saturation and errors."""
