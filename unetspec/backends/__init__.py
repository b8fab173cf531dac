"""Prints a checked graph as standalone source. Nothing here imports a framework."""

from typing import Literal, get_args

from unetspec.analysis.measures import Measures
from unetspec.backends.keras.dialect import KerasDialect
from unetspec.backends.module import Generated, print_module
from unetspec.backends.torch.dialect import TorchDialect
from unetspec.diagnostics import UsageError, listed

Backend = Literal["torch", "keras"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


def checked_backend(name: str) -> Backend:
    for backend in BACKENDS:
        if name == backend:
            return backend
    raise UsageError(f"the backend is {listed(BACKENDS, 'or')}, not `{name}`")


def generate(measures: Measures, backend: Backend, ending: str = "") -> Generated:
    return print_module(measures, TorchDialect() if backend == "torch" else KerasDialect(), ending)
