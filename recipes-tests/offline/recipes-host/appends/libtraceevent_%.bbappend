# The name that the option has in the staged version.
EXTRA_OEMESON = "-Ddoc=false"
