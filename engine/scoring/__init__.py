"""Replies and gold answers in, scored records out."""
