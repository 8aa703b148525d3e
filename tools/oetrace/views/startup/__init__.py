"""Where a program's time went from its exec until it was ready."""
