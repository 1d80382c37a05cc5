"""One file a command. Each parses its options, calls `api` and prints."""
