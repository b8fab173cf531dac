"""What an op does to its inputs' values in inference, which decides what an output means."""

from typing import Literal, NamedTuple

ActivationKind = Literal["sigmoid", "softmax", "log_softmax", "tanh", "relu", "other", "none"]

Action = Literal[
    # New values, about which nothing is known. This is never wrong, only less helpful.
    "computes",
    # These read the values of the first input only.
    "passes_on",  # the input itself, as dropout does in inference
    "activates",
    "rescales",
    "picks_positions",  # each position is one of the input's, with all its channels
    "picks_values",  # each value is one of the input's, chosen whatever it is
    "regroups",  # the same, but positions stay whole if the number of channels does
    "takes_maxima",  # of positions, in each channel
    "averages",  # positions, with weights that are the same in each channel and none negative
    # These read all inputs.
    "concatenates",
    "adds",
    "subtracts",  # the others from the first
    "multiplies",
]


class Effect(NamedTuple):
    action: Action
    zeros: bool = False  # zeros are among what it picks or averages, as with zero padding
    activation: ActivationKind = "other"  # for "activates"
    factor: float = 1.0  # for "rescales"
    offset: float = 0.0

    @property
    def reads_all_inputs(self) -> bool:
        return self.action in ("concatenates", "adds", "subtracts", "multiplies")
