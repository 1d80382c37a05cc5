"""The commands. Each parses its options, calls one workflow and prints."""
