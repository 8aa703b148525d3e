"""What every other part uses. Like `codecs`, it runs on the device and in BitBake too."""
