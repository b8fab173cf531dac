"""Turns tables and trained networks into specs, and weights into our layout."""

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5", ".hdf", ".json")
PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".pt2", ".bin", ".safetensors")
NETWORK_SUFFIXES = (*KERAS_SUFFIXES, ".onnx", ".pb", *PICKLE_SUFFIXES)
