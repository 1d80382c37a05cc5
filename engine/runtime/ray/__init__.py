"""Answers shards on Ray workers. Ray is an extra, and is imported only when `--ray` is given."""
