"""What the runtime asks of a framework."""

import linecache
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from unetspec.analysis.measures import Measures
from unetspec.backends import Backend
from unetspec.diagnostics import UsageError, listed

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Tensor = Any  # a framework's own, channels last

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


class Math(Protocol):
    """All that the losses need. Channels are the last axis."""

    def float32(self, x: Tensor) -> Tensor: ...
    def constant(self, values: Sequence[float]) -> Tensor: ...
    def one_hot(self, labels: Tensor, classes: int) -> Tensor: ...
    def exp(self, x: Tensor) -> Tensor: ...
    def abs(self, x: Tensor) -> Tensor: ...
    def log_sigmoid(self, x: Tensor) -> Tensor: ...
    def log_softmax(self, x: Tensor) -> Tensor: ...
    def concat(self, parts: Sequence[Tensor]) -> Tensor: ...
    def sum_channels(self, x: Tensor) -> Tensor: ...

    def total(self, x: Tensor) -> Tensor:
        """Each channel's sum over the whole batch, in all processes that share it."""


class Objective(NamedTuple):
    loss: Callable[[Math, Tensor, Tensor], Tensor]  # of the output and its target
    weight: float


class Team(NamedTuple):
    """This process's place among those that train together."""

    rank: int = 0
    size: int = 1


class Trainer(ABC):
    """AdamW on a weighted sum of losses."""

    team = Team()

    @abstractmethod
    def step(self, images: Array, targets: Arrays, rate: float, seed: int) -> dict[str, float]:
        """Makes one update, and returns each output's loss."""

    @abstractmethod
    def moments(self) -> dict[str, Array]:
        """Adam's state, keyed `first.<weight>` and `second.<weight>` in PyTorch's layout."""

    @abstractmethod
    def restore(self, moments: Arrays, steps: int) -> None: ...

    def expect(self, seconds: float) -> None:
        """Says how much longer training will take, which may make compiling worth it."""
        return

    def agree(self, values: list[float]) -> list[float]:
        """The largest of each value over the team, so that all members act alike."""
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

    @abstractmethod
    def run(self, *inputs: Array) -> dict[str, Array]:
        """The outputs in float32, in inference mode. Raises MemoryError if they do not fit."""

    def free_device_memory(self) -> int | None:
        """In bytes; None on a CPU."""
        return None


class Engine(Runner):
    """A generated model on a device. Weights are keyed by path, in PyTorch's layout."""

    backend: Backend
    versions: dict[str, str]
    model: Any
    replicas = 1  # devices of this process that share each batch

    @abstractmethod
    def __init__(self, measures: Measures, placement: Placement, seed: int) -> None: ...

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
    def training(self, objectives: Mapping[str, Objective]) -> AbstractContextManager[Trainer]: ...
