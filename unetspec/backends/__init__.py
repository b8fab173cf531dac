"""Prints a checked graph as standalone source. Nothing here imports a framework."""

from importlib import import_module
from typing import Literal, get_args

from unetspec.analysis.measures import Measures
from unetspec.backends.keras.dialect import KerasDialect
from unetspec.backends.module import Generated, print_module
from unetspec.backends.registry import (
    KERAS,
    ONNX,
    TORCH,
    keras_emitter,
    onnx_emitter,
    torch_emitter,
)
from unetspec.backends.torch.dialect import TorchDialect
from unetspec.diagnostics import UsageError, listed
from unetspec.ir.ops import Op

__all__ = [
    "BACKENDS", "Backend", "checked_backend", "generate", "has_emitter", "keras_emitter",
    "onnx_emitter", "torch_emitter",
]  # fmt: skip

Backend = Literal["torch", "keras"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


def checked_backend(name: str) -> Backend:
    for backend in BACKENDS:
        if name == backend:
            return backend
    raise UsageError(f"the backend is {listed(BACKENDS, 'or')}, not `{name}`")


def has_emitter(op: Op, backend: Backend | Literal["onnx"]) -> bool:
    if backend == "onnx":
        import_module("unetspec.backends.onnx")  # only now, since its emitters load NumPy
        return type(op) in ONNX.by_class
    emitters = TORCH if checked_backend(backend) == "torch" else KERAS
    return type(op) in emitters.by_class


def generate(measures: Measures, backend: Backend, ending: str = "") -> Generated:
    return print_module(measures, TorchDialect() if backend == "torch" else KerasDialect(), ending)
