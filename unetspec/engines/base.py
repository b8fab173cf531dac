"""What training and prediction ask of a framework."""

import linecache
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from unetspec.analysis.measures import Measures
from unetspec.backends import Backend
from unetspec.diagnostics import UnetspecError, UsageError, listed
from unetspec.pipeline.arrays import Array, ArrayOps, Tensor
from unetspec.pipeline.step import TrainingStep

Arrays = Mapping[str, Array]

PRECISIONS = ("auto", "float32", "bfloat16", "float16")
ADAM_BETAS = (0.9, 0.99)
ADAM_EPSILON = 1e-8
WEIGHT_DECAY = 0.01
LARGEST_GRADIENT = 2.0  # norm over all weights


@dataclass(frozen=True)
class Placement:
    device: str = "auto"
    precision: str = "auto"
    spread: bool = False  # whether Keras may use several devices
    as_generated: bool = False  # no layer is swapped for a faster form

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|(cuda|gpu)(:\d+)?", self.device):
            raise UsageError(f"the device is auto, cpu, cuda, cuda:N or mps, not `{self.device}`")
        if self.precision not in PRECISIONS:
            raise UsageError(f"the precision is {listed(PRECISIONS, 'or')}, not `{self.precision}`")


REFERENCE = Placement("cpu", "float32", as_generated=True)


def run_source(source: str) -> ModuleType:
    """Import source that a backend has just generated, with its lines known to tracebacks."""
    name = f"unetspec_generated_{sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module, filename = ModuleType(name), f"<{name}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), vars(module))
        sys.modules[name] = module
    return sys.modules[name]


class RunFailed(UnetspecError):
    """The framework could not compute something, most often for lack of memory.

    Each device words that in its own way, and few give it a type, so callers take any failure
    for one, try less at once if they can, and pass the framework's words on if that fails too.
    """


@contextmanager
def failures_reported(*kinds: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (MemoryError, *kinds)
    try:
        yield
    except caught as error:
        words = " ".join(str(error).split())[:300]
        raise RunFailed(words or "out of memory") from error


class ProcessGroup(NamedTuple):
    """This process's place among those that train together."""

    rank: int = 0
    size: int = 1


class Pool(NamedTuple):
    """The pixels that a step's patches are cut from."""

    resident: Mapping[str, Tensor]  # on the device; empty if each batch brings its own
    rows: int  # the most that a batch brings


class Trainer(ABC):
    """AdamW on a weighted sum of losses."""

    group = ProcessGroup()

    @abstractmethod
    def step(self, batch: Arrays, rate: float, seed: int) -> None:
        """Starts one update, and need not wait for it."""

    @abstractmethod
    def losses(self) -> list[list[float]]:
        """Waits for the steps since the last call, and gives each one's loss for each output."""

    @abstractmethod
    def moments(self) -> dict[str, Array]:
        """Adam's state, keyed `first.<weight>` and `second.<weight>` in PyTorch's layout."""

    @abstractmethod
    def restore(self, moments: Arrays, steps: int) -> None: ...

    def expect(self, seconds: float) -> None:
        """Says how much longer training will take, which may make compiling worth it."""
        return

    def agree(self, values: list[float]) -> list[float]:
        """The largest of each value over the group, so that all processes act alike."""
        return values


class Gradients(NamedTuple):
    outputs: dict[str, Array]
    inputs: list[Array]
    weights: dict[str, Array]


class Runner(ABC):
    """All that prediction needs."""

    measures: Measures  # of the graph that it runs
    backend: str
    device: str
    precision: str
    xp: ArrayOps  # for the tensors that `forward` takes and gives

    @abstractmethod
    def running(self) -> AbstractContextManager[None]:
        """Around all work on its tensors. Turns the framework's errors into RunFailed."""

    @abstractmethod
    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        """The outputs in float32, in inference mode, with channels last on both sides."""

    def run(self, *inputs: Array) -> dict[str, Array]:
        """`forward`, from the host and back."""
        with self.running():
            outputs = self.forward(*(self.xp.upload(np.asarray(x, np.float32)) for x in inputs))
            return dict(zip(outputs, self.xp.fetch(lambda: [*outputs.values()])(), strict=True))

    def expect(self, seconds: float) -> None:
        """Says how much longer the job will take, which may make compiling worth it."""
        return

    def free_device_memory(self) -> int | None:
        """In bytes; None on a CPU."""
        return None


class Engine(Runner):
    """A generated model on a device. Weights are keyed by path, in PyTorch's layout."""

    backend: Backend
    versions: dict[str, str]
    model: Any
    replicas = 1  # devices of this process that share each batch
    most_pool_rows = 2**62  # that its indices can reach

    @abstractmethod
    def __init__(self, measures: Measures, placement: Placement, seed: int) -> None: ...

    @staticmethod
    @abstractmethod
    def sees_gpu() -> bool:
        """Whether `--device auto` would take one."""

    @abstractmethod
    def weights(self) -> dict[str, Array]: ...

    @abstractmethod
    def set_weights(self, weights: Arrays) -> None:
        """Weights that are not given keep their values, and those that it lacks are ignored."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """The weights, in the framework's own format."""

    @staticmethod
    @abstractmethod
    def run_model(model: Any, names: Sequence[str], inputs: Sequence[Array]) -> dict[str, Array]:
        """Calls a model on the CPU as its user would."""

    def for_prediction(self) -> None:
        """From now on it only runs, with the weights that it has."""
        return

    @abstractmethod
    def gradients(
        self, inputs: Sequence[Array], cotangents: Arrays, training: bool = False
    ) -> Gradients:
        """Of the sum of each output times its cotangent."""

    @abstractmethod
    def training(self, step: TrainingStep, pool: Pool) -> AbstractContextManager[Trainer]: ...
