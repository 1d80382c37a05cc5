"""Queries in, replies out: whatever answers, and the store of its answers. Nothing here sees a gold answer."""
