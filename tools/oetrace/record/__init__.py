"""The recipes of `oetrace record`. They run the same shell scripts on this machine and over ssh."""
