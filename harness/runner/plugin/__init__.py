"""`pytest cases/`."""
