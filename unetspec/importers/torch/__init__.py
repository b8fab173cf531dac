"""Reads a live PyTorch module through torch.export."""
