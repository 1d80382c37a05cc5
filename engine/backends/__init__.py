"""One protocol, and the runtimes behind it. A new backend is one file, and one entry in `registry.py`."""
