"""Reads data files into questions. `file.py` tells the format, and each format's module gives its rows."""
