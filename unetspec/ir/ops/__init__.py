"""Every op, by the name that specs use."""

from unetspec.ir.ops.base import Op
from unetspec.ir.ops.borders import Border, Crop, Pad
from unetspec.ir.ops.layout import Flatten, PixelShuffle, Reshape, SliceChannels
from unetspec.ir.ops.linear import Conv, Convolution, ConvTranspose, Dense, Linear
from unetspec.ir.ops.merging import Add, Arithmetic, Concat, Merge, Multiply, Subtract
from unetspec.ir.ops.norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, Norm
from unetspec.ir.ops.pointwise import (
    Activation,
    Dropout,
    Elu,
    Gelu,
    LeakyRelu,
    LogSoftmax,
    Prelu,
    Relu,
    Relu6,
    Rescale,
    Sigmoid,
    Silu,
    Softmax,
    Tanh,
)
from unetspec.ir.ops.pooling import (
    AvgPool,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalPool,
    MaxPool,
    MaxUnpool,
    Pool,
)
from unetspec.ir.ops.resampling import Resampling, Resize, Upsample


def _concrete(family: type[Op]) -> dict[str, type[Op]]:
    found = {family.kind: family} if "kind" in vars(family) else {}
    for member in family.__subclasses__():
        found |= _concrete(member)
    return found


OPS = _concrete(Op)
FUSED_FAMILIES: dict[str, dict[str, type[Op]]] = {
    "norm": _concrete(Norm),
    "activation": _concrete(Activation),
}

__all__ = [
    "FUSED_FAMILIES", "OPS", "Activation", "Add", "Arithmetic", "AvgPool", "BatchNorm", "Border",
    "Concat", "Conv", "ConvTranspose", "Convolution", "Crop", "Dense", "Dropout", "Elu", "Flatten",
    "Gelu", "GlobalAvgPool", "GlobalMaxPool", "GlobalPool", "GroupNorm", "InstanceNorm",
    "LayerNorm", "LeakyRelu", "Linear", "LogSoftmax", "MaxPool", "MaxUnpool", "Merge", "Multiply",
    "Norm", "Op", "Pad", "PixelShuffle", "Pool", "Prelu", "Relu", "Relu6", "Resampling", "Rescale",
    "Reshape", "Resize", "Sigmoid", "Silu", "SliceChannels", "Softmax", "Subtract", "Tanh",
    "Upsample",
]  # fmt: skip
