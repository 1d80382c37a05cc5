"""Questions in, records and results out."""
