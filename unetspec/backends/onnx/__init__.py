"""Writes a graph and its weights as an ONNX model, channels first, for every valid size."""

from unetspec.backends.onnx import emitters  # noqa: F401  (the import registers them)
