"""The text of the kernel's tracefs, and trace.dat by way of that text."""
