"""What readers fill, and views read. This file imports nothing, since numpy takes a while to load."""
