"""Keras 3 source: a function per block."""

from unetspec.backends.keras import emitters  # noqa: F401  (the import registers them)
