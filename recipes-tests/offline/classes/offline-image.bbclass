# To take packages out of a read-only root, the host's dpkg looks for a start-stop-daemon that it never runs.
export DPKG_FORCE = "bad-path"
