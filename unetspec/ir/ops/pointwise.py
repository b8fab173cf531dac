"""Activations, and the other ops that treat each position alone."""

from pydantic import Field

from unetspec.ir.arguments import Flag, NotNegative, Rate, Real
from unetspec.ir.ops.base import Op, Weight, learned
from unetspec.ir.ops.effects import Effect


class Activation(Op):
    keeps_shape = True

    def effect(self) -> Effect:
        return Effect("activates", activation="other")


class Relu(Activation):
    """max(x, 0)."""

    kind = "relu"

    def effect(self) -> Effect:
        return Effect("activates", activation="relu")


class Relu6(Activation):
    """min(max(x, 0), 6)."""

    kind = "relu6"


class LeakyRelu(Activation):
    """ReLU with a fixed slope below zero."""

    kind = "leaky_relu"
    adjustable = ("slope",)

    slope: NotNegative = Field(0.01, description="The slope below zero.")


class Prelu(Activation):
    """ReLU with a learned slope below zero for each channel, starting at 0.25."""

    kind = "prelu"
    keeps_shape = False

    frozen: Flag = Field(False, description="Whether training leaves the slopes alone.")

    def weights(self, channels: int, rank: int) -> tuple[Weight, ...]:
        return (learned("weight", (channels,), self.frozen),)


class Elu(Activation):
    """x above zero, exp(x) − 1 below."""

    kind = "elu"


class Gelu(Activation):
    """The exact GELU, not the tanh approximation."""

    kind = "gelu"


class Silu(Activation):
    """x · sigmoid(x), also called swish."""

    kind = "silu"


class Softplus(Activation):
    """log(1 + exp(x))."""

    kind = "softplus"


class Mish(Activation):
    """x · tanh(softplus(x))."""

    kind = "mish"


class Sigmoid(Activation):
    """The logistic function."""

    kind = "sigmoid"

    def effect(self) -> Effect:
        return Effect("activates", activation="sigmoid")


class Tanh(Activation):
    """The hyperbolic tangent."""

    kind = "tanh"

    def effect(self) -> Effect:
        return Effect("activates", activation="tanh")


class Softmax(Activation):
    """Softmax over the channels."""

    kind = "softmax"

    def effect(self) -> Effect:
        return Effect("activates", activation="softmax")


class LogSoftmax(Activation):
    """The logarithm of the softmax over the channels."""

    kind = "log_softmax"

    def effect(self) -> Effect:
        return Effect("activates", activation="log_softmax")


class Dropout(Op):
    """Zeroes values at random in training, and scales the rest to keep the mean."""

    kind = "dropout"
    keeps_shape = True
    adjustable = ("rate",)

    rate: Rate = Field(description="The share that is dropped.")
    spatial: Flag = Field(False, description="Whether whole channels drop.")

    def effect(self) -> Effect:
        return Effect("picks_positions")


class Rescale(Op):
    """x · factor + offset."""

    kind = "rescale"
    keeps_shape = True
    adjustable = ("factor", "offset")

    factor: Real = Field(1.0, description="Multiplies the input.")
    offset: Real = Field(0.0, description="Is added afterwards.")

    def effect(self) -> Effect:
        return Effect("rescales", factor=self.factor, offset=self.offset)
