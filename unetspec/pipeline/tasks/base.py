"""What the rest of the product asks of a task."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from unetspec.analysis.measures import Measures
from unetspec.analysis.outputs import OutputForm, output_form
from unetspec.pipeline.arrays import Array, ArrayOps, Tensor
from unetspec.pipeline.frozen import Frozen
from unetspec.pipeline.intensity import IDENTITY, Intensity, Scaling, Statistics
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.patches import Truth
from unetspec.pipeline.tasks.pictures import Plane
from unetspec.pipeline.tasks.scores import CaseScore
from unetspec.spec.training import Loss

# Of an output and its target: a float32 tensor of one value.
LossFunction = Callable[[ArrayOps, Tensor, Tensor], Tensor]


class Head(NamedTuple):
    """What the spec says of one output."""

    name: str
    channels: int
    form: OutputForm

    @staticmethod
    def of(measures: Measures, name: str) -> "Head":
        channels = measures.inference.shapes[measures.graph.outputs[name]].channels
        return Head(name, channels, output_form(measures.graph, name))


class DataFacts(NamedTuple):
    """What the training data says."""

    channels: int
    labels: Labels | None
    background: int | None  # the commonest class, whatever its value


class ResultType(NamedTuple):
    """What a prediction's file holds."""

    channels: int
    dtype: np.dtype[Any]
    palette: Array | None = None
    is_colour: bool = False


class Task(Frozen):
    """The meaning of one output. The defaults are those of plain numbers."""

    def fits(self, channels: int) -> bool:
        """Whether it can read an output with this many channels."""
        return True

    def takes_logits(self) -> bool:
        """Whether the network is run without this output's last activation."""
        return False

    def label_values(self) -> Labels | None:
        """Those of the label files that are its truth. Without any, its truth is the image."""
        return None

    def scaling(self, intensity: Intensity, found: Statistics) -> Scaling:
        """From an image's values to the output's."""
        return IDENTITY

    def decode(self, xp: ArrayOps, output: Tensor, scaling: Scaling, probabilities: bool) -> Tensor:
        """On the device: the least that must come back, with channels last."""
        return scaling.on(xp).undo(output)

    def for_file(self, decoded: Array, probabilities: bool) -> Array:
        return decoded

    def result_type(self, channels: int, probabilities: bool) -> ResultType:
        return ResultType(channels, np.dtype(np.float32))

    def describe(self) -> str:
        """A sentence for whoever uses the exported network, if one is needed."""
        return ""

    @abstractmethod
    def score(
        self, name: str, truth: Array, guess: Array, spacing: Sequence[float] | None, quick: bool
    ) -> CaseScore:
        """Of a whole case, as decoded. `quick` leaves out what the overall score does not need."""


class LearnedTask(Task):
    """A task that can be trained."""

    needs_labels: ClassVar[bool]
    allows_jitter: ClassVar[bool]  # whether its target holds when the input's brightness changes
    losses: ClassVar[tuple[Loss, ...]]  # the first is the default
    score_name: ClassVar[str]
    score_rule: ClassVar[str]

    @classmethod
    def params(cls, head: Head, data: DataFacts, is_trained: bool) -> dict[str, int]:
        """The values that it would give the spec's params, where those are still open."""
        return {}

    @classmethod
    @abstractmethod
    def fit(cls, head: Head, data: DataFacts) -> Self:
        """Raises UnetspecError if the output cannot learn this data."""

    def trains_in_half_precision(self) -> bool:
        return True

    @abstractmethod
    def encode(self, truth: Truth) -> Tensor:
        """The target of a batch of patches."""

    @abstractmethod
    def loss(self, kind: Loss, data: DataFacts) -> LossFunction: ...

    @abstractmethod
    def show(
        self, image: Callable[[Plane], Array], truth: Array, guess: Array, data: DataFacts
    ) -> dict[str, Array]:
        """RGB pictures of a case's plane with the most error, by their headings."""

    @abstractmethod
    def show_patch(self, image: Array, target: Array, data: DataFacts) -> Array:
        """One RGB picture of a training patch, which is given on the output's grid."""

    def legend(self, data: DataFacts) -> list[tuple[str, str]]:
        """The names and colours in its pictures."""
        return []
