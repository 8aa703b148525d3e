"""LTTng's traces in the Common Trace Format, through babeltrace2."""
