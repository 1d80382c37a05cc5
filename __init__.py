"""qaeval."""
