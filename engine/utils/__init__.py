"""Errors, files, locks, progress and the workspace. Nothing here knows what a reader is."""
