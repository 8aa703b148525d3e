"""Record on an embedded Linux device, and name every frame on the host from a store indexed by Build ID.

The Python API is `oetrace.api`. This file imports nothing, since the device and BitBake load it too.
"""

__version__ = "0.1.0"
