"""Writes a graph and its weights as an ONNX model, channels first, for every valid size."""
