"""Draws a network: a bar for each tensor, a level for each resolution, an arrow for each layer."""
