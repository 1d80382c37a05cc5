"""What a reader is, and how text becomes its inputs and its outputs become answers."""
