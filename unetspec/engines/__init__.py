"""One thin engine per framework. Its own tensors go in and out, with channels last."""

import os
import sys
from importlib.util import find_spec

from unetspec.analysis.measures import Measures
from unetspec.backends import BACKENDS, Backend, checked_backend
from unetspec.engines.base import Engine, Placement
from unetspec.extras import missing_extra
from unetspec.hardware import may_have_gpu


def choose_backend(wanted: str | None, preferred: str | None = None) -> Backend:
    """The one asked for, or else one that is installed."""
    if wanted is not None:
        return checked_backend(wanted)
    installed = [backend for backend in BACKENDS if find_spec(backend)]
    return next((b for b in installed if b == preferred), installed[0] if installed else "torch")


def engine_class(backend: Backend) -> type[Engine]:
    with missing_extra(backend, f"the {backend} backend"):
        if backend == "torch":
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for large tensors
            from unetspec.engines.torch.engine import TorchEngine

            return TorchEngine
        from unetspec.engines.keras.startup import import_keras

        import_keras()
        from unetspec.engines.keras.engine import KerasEngine

        return KerasEngine


def sees_gpu(backend: Backend) -> bool:
    """Asks the framework, since a card may be hidden from it, or it may be built without one."""
    if backend not in sys.modules and not (may_have_gpu() and find_spec(backend)):
        return False
    return engine_class(backend).sees_gpu()


def open_engine(
    measures: Measures, backend: Backend, placement: Placement, seed: int = 0
) -> Engine:
    return engine_class(backend)(measures, placement, seed)
