"""Turn addresses into names, from the files that stores hold under a Build ID."""
