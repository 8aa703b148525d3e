# shellcheck shell=sh
#
#     sh SCRIPT [-o FILE|FOLDER] [--console]    records until the command or the time ends, or until Ctrl-C or SIGTERM
#     sh SCRIPT --print FILE                    prints a recording as text, as --console does
#
# It needs root, and works in $TMPDIR or /tmp. 'oetrace report' reads its file, or a terminal's log of that text.
