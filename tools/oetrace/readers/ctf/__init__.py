"""LTTng's traces in the Common Trace Format. Version 1.8 is read here, and babeltrace2 prints any other for us."""
