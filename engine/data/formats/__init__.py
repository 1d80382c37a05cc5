"""One module a format, which gives its rows. `rows.py` makes a question of a row."""
