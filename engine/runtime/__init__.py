"""Questions in, answers out: shards, batching, the pipeline and Ray."""
