"""Further jobs on the device beside an engine, each a script and the module that sets it up."""
