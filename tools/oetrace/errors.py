"""Faults that are the user's to mend. The command line prints them as one line, without a traceback."""


class OetraceError(Exception):
    """Bad input or usage."""

    exit_status = 2


class CheckFailedError(OetraceError):
    """The request was sound, but a check failed or nothing was found."""

    exit_status = 1
