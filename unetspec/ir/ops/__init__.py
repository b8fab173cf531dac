"""The built-in ops, and what it takes to declare and register another."""

from unetspec.ir.ops.base import (
    Channels,
    Elementwise,
    Footprint,
    Locality,
    MemoryUse,
    Op,
    Pointwise,
    Weight,
    WholeImage,
    weight_key,
)
from unetspec.ir.ops.borders import Border, Crop, Pad
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.layout import Flatten, PixelShuffle, Reshape, SliceChannels
from unetspec.ir.ops.linear import Conv, Convolution, ConvTranspose, Dense, Linear
from unetspec.ir.ops.merging import Add, Arithmetic, Concat, Merge, Multiply, Subtract
from unetspec.ir.ops.norms import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, Norm
from unetspec.ir.ops.pointwise import (
    Activation,
    Dropout,
    Elu,
    FixedActivation,
    Gelu,
    LeakyRelu,
    LogSoftmax,
    Mish,
    Prelu,
    Relu,
    Relu6,
    Rescale,
    Sigmoid,
    Silu,
    Softmax,
    Softplus,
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
from unetspec.ir.ops.registry import FUSED_FAMILIES, OPS, register_op, unregister_op
from unetspec.ir.ops.resampling import Resampling, Resize, Upsample
from unetspec.ir.ops.rules import OpError, Rules, Shape

__all__ = [
    "FUSED_FAMILIES", "OPS", "Activation", "Add", "Arithmetic", "AvgPool", "BatchNorm", "Border",
    "Channels", "Concat", "Conv", "ConvTranspose", "Convolution", "Crop", "Dense", "Dropout",
    "Effect", "Elementwise", "Elu", "FixedActivation", "Flatten", "Footprint", "Gelu",
    "GlobalAvgPool", "GlobalMaxPool", "GlobalPool", "GroupNorm", "InstanceNorm", "LayerNorm",
    "LeakyRelu", "Linear", "Locality", "LogSoftmax", "MaxPool", "MaxUnpool", "MemoryUse", "Merge",
    "Mish", "Multiply", "Norm", "Op", "OpError", "Pad", "PixelShuffle", "Pointwise", "Pool",
    "Prelu", "Relu", "Relu6", "Resampling", "Rescale", "Reshape", "Resize", "Rules", "Shape",
    "Sigmoid", "Silu", "SliceChannels", "Softmax", "Softplus", "Subtract", "Tanh", "Upsample",
    "Weight", "WholeImage", "register_op", "unregister_op", "weight_key",
]  # fmt: skip
