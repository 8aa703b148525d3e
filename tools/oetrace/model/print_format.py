"""The kernel's printf."""

import re

# Its groups are the flags, the width, the precision, the length and the letter.
CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,3})(?:\.(\*|\d{0,3}))?(hh|h|ll|l|L|z|Z|t)?(p[A-Za-z0-9]*|[diuoxXcs%])")
