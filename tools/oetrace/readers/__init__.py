"""One reader for each format. `detect` chooses among them, and all fill the same `model.Trace`."""
