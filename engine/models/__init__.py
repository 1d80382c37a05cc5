"""The three reader kinds as PyTorch modules. Importing anything below imports torch."""
