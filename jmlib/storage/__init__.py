"""Files: a saved fit, its seal, and writing that is all or nothing."""
