"""Keras 3 source: a function per block."""
