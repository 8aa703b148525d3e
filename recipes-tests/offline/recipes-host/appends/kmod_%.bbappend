# With a merged /usr this is a second name for one link, which Debian's update-alternatives refuses.
ALTERNATIVE:kmod:remove = "bin-lsmod"
