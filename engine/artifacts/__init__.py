"""What is stored of a reader: cards, checkpoints and reader folders."""
