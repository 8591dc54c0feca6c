"""Models behind HTTP APIs. `http.py` does the I/O, and one module per wire format translates."""
