"""Rewrites of a Graph. Those named here keep the paths, so the same weights fit the result."""

from unetspec.passes.isolate import isolate_ops
from unetspec.passes.outputs import keep_output, strip_heads

__all__ = ["isolate_ops", "keep_output", "strip_heads"]
