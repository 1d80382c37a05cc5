"""Answers in, run folders out: records, results and resume."""
