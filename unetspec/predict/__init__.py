"""Prediction on images of any size, within a memory budget."""
