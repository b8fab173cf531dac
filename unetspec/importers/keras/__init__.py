"""Reads Keras 1, 2 and 3 files directly. Nothing in them is run, and Keras is not needed."""
