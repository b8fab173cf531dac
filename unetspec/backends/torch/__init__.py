"""PyTorch source: a class per block."""

from unetspec.backends.torch import emitters  # noqa: F401  (the import registers them)
