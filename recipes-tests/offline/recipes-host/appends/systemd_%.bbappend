# Debian serves the source of systemd 257, which is for glibc alone and has no such option.
EXTRA_OEMESON:remove = "-Dlibc=${TCLIBC}"
