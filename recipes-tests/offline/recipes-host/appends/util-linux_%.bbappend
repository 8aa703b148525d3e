# The host's gtkdocize would write beside itself.
EXTRA_AUTORECONF += "--exclude=gtkdocize"
