"""Activations, and the other ops that treat each position alone."""

from collections.abc import Sequence

from pydantic import Field

from unetspec.ir.arguments import Flag, NotNegative, Rate, Real
from unetspec.ir.ops.base import (
    Elementwise,
    MemoryUse,
    Weight,
    learned,
)
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.registry import register_op
from unetspec.ir.ops.rules import Shape


class Activation(Elementwise):
    """By default, one that tells nothing about an output's range."""

    family = "activation"

    def effect(self) -> Effect:
        return Effect("activates", activation="other")

    def memory_use(self) -> MemoryUse:
        # Those whose gradient follows from the output keep that in its place.
        return MemoryUse(backward_keeps="inputs")


class FixedActivation(Activation):
    """An activation that learns nothing."""

    keeps_shape = True

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()


@register_op
class Relu(FixedActivation):
    """max(x, 0)."""

    kind = "relu"

    def effect(self) -> Effect:
        return Effect("activates", activation="relu")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="output")


@register_op
class Relu6(FixedActivation):
    """min(max(x, 0), 6)."""

    kind = "relu6"


@register_op
class LeakyRelu(FixedActivation):
    """ReLU with a fixed slope below zero."""

    kind = "leaky_relu"
    adjustable = ("slope",)

    slope: NotNegative = Field(0.01, description="The slope below zero.")


@register_op
class Prelu(Activation):
    """ReLU with a learned slope below zero for each channel, starting at 0.25."""

    kind = "prelu"

    frozen: Flag = Field(False, description="Whether training leaves the slopes alone.")

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return (learned("weight", (inputs[0].channels,), "shift", self.frozen),)


@register_op
class Elu(FixedActivation):
    """x above zero, exp(x) − 1 below."""

    kind = "elu"


@register_op
class Gelu(FixedActivation):
    """The exact GELU, not the tanh approximation."""

    kind = "gelu"


@register_op
class Silu(FixedActivation):
    """x · sigmoid(x), also called swish."""

    kind = "silu"


@register_op
class Softplus(FixedActivation):
    """log(1 + exp(x))."""

    kind = "softplus"


@register_op
class Mish(FixedActivation):
    """x · tanh(softplus(x))."""

    kind = "mish"


@register_op
class Sigmoid(FixedActivation):
    """The logistic function."""

    kind = "sigmoid"

    def effect(self) -> Effect:
        return Effect("activates", activation="sigmoid")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="output")


@register_op
class Tanh(FixedActivation):
    """The hyperbolic tangent."""

    kind = "tanh"

    def effect(self) -> Effect:
        return Effect("activates", activation="tanh")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="output")


@register_op
class Softmax(FixedActivation):
    """Softmax over the channels."""

    kind = "softmax"
    for_one_channel = "sigmoid"

    def effect(self) -> Effect:
        return Effect("activates", activation="softmax")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="output")


@register_op
class LogSoftmax(FixedActivation):
    """The logarithm of the softmax over the channels."""

    kind = "log_softmax"
    for_one_channel = "sigmoid"

    def effect(self) -> Effect:
        return Effect("activates", activation="log_softmax")

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="output")


@register_op
class Dropout(Elementwise):
    """Zeroes values at random in training, and scales the rest to keep the mean."""

    kind = "dropout"
    keeps_shape = True
    adjustable = ("rate",)

    rate: Rate = Field(description="The share that is dropped.")
    spatial: Flag = Field(False, description="Whether whole channels drop.")

    def effect(self) -> Effect:
        return Effect("passes_on")

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing", extra_kept=1)


@register_op
class Rescale(Elementwise):
    """x · factor + offset."""

    kind = "rescale"
    keeps_shape = True
    adjustable = ("factor", "offset")

    factor: Real = Field(1.0, description="Multiplies the input.")
    offset: Real = Field(0.0, description="Is added afterwards.")

    def effect(self) -> Effect:
        return Effect("rescales", factor=self.factor, offset=self.offset)

    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        return ()

    def memory_use(self) -> MemoryUse:
        return MemoryUse(backward_keeps="nothing")
