"""Each view answers one question from the selected part of a trace. `table` lists them, and `profile` runs one."""
