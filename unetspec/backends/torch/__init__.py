"""PyTorch source: a class per block."""
