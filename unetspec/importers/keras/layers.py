"""Each stock Keras layer, as rows."""

import re
from collections.abc import Callable
from typing import Any

from unetspec.importers.builder import number
from unetspec.importers.draft import Unsupported
from unetspec.importers.keras import weighted
from unetspec.importers.keras.calls import LayerCall
from unetspec.importers.tensors import Tensor
from unetspec.ir.ops import FUSED_FAMILIES

Converter = Callable[[LayerCall], Any]
MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "concat": "Concatenate"}


class CroppedToSmallest(Tensor):
    """Stands for its crop, which the merge that reads it does."""


def activate(call: LayerCall, x: Tensor, name: Any) -> Tensor:
    if isinstance(name, dict) and name["class_name"] != "function":
        config = name["config"]
        slope = {"negative_slope": config["alpha"]} if "alpha" in config else {}
        inner = LayerCall(
            call.builder, name["class_name"], config | slope, [x], {}, [], False, call.origin
        )
        return converter_for(inner.kind)(inner)  # type: ignore[no-any-return]
    if isinstance(name, dict):
        if not str(name.get("module")).startswith(("keras", "tf_keras", "tensorflow", "builtins")):
            raise Unsupported(f"its activation `{name['config']}` is the model's own code")
        name = name["config"]
    kind = {"swish": "silu", "softmax_v2": "softmax", "log_softmax_v2": "log_softmax"}.get(
        name, name
    )
    if kind in (None, "linear"):
        return x
    if kind not in FUSED_FAMILIES["activation"] or kind == "prelu":
        raise Unsupported(f"the activation `{name}` has no row")
    if kind.endswith("softmax"):
        return call.builder.on_channels(x, -1, kind)
    return call.builder.pointwise(x, kind, **({"slope": 0.2} if kind == "leaky_relu" else {}))


def _activated(convert: Converter) -> Converter:
    return lambda call: activate(call, convert(call), call.config.get("activation"))


def _relu(call: LayerCall) -> Tensor:
    top, slope = call.config.get("max_value"), number(call.config.get("negative_slope") or 0)
    if call.config.get("threshold") or top not in (None, 6) or (top and slope):
        raise Unsupported("a ReLU with this threshold or maximum has no row")
    if slope:
        return call.builder.pointwise(call.x, "leaky_relu", slope=slope)
    return call.builder.pointwise(call.x, "relu6" if top else "relu")


def _elu(call: LayerCall) -> Tensor:
    if call.config.get("negative_slope", 1) != 1:
        raise Unsupported("an ELU with an alpha other than 1 has no row")
    return call.builder.pointwise(call.x, "elu")


def _softmax(call: LayerCall) -> Tensor:
    axis = call.argument(1, "axis", default=-1)
    (axis,) = axis if isinstance(axis, list) else [axis]
    return call.builder.on_channels(
        call.x, axis, "log_softmax" if "log" in call.kind.lower() else "softmax"
    )


def _pool(call: LayerCall) -> Tensor:
    kernel, padding = call.per_axis("pool_size"), call.config.get("padding", "valid")
    if padding == "same" and call.origin.theano:
        raise Unsupported("Theano's `same` pooling has no row")
    kind = "max_pool" if call.kind.startswith("Max") else "avg_pool"
    return call.builder.windowed(
        call.x, call.first, kind, padding, kernel=kernel, stride=call.per_axis("strides", kernel)
    )


def _spatial_axes(call: LayerCall) -> range:
    return range(1 + call.first, call.x.ndim - 1 + call.first)


def _global_pool(call: LayerCall) -> Tensor:
    kind = "global_max_pool" if "Max" in call.kind else "global_avg_pool"
    return call.builder.reduce(
        call.x, kind, _spatial_axes(call), call.config.get("keepdims", False)
    )


def resized(call: LayerCall, sizes: Any, method: str) -> Tensor:
    if method not in ("nearest", "bilinear"):
        raise Unsupported(f"{method} interpolation has no row")
    if call.argument(9, "antialias") or any(
        call.argument(9, f"{how}_aspect_ratio") for how in ("crop_to", "pad_to", "preserve")
    ):
        raise Unsupported("no row resizes with antialiasing, or keeps the aspect ratio")
    if method == "bilinear" and call.origin.theano:
        raise Unsupported("Theano's bilinear upsampling has no row")
    old = call.origin.version < ((2, 4) if call.origin.standalone else (2, 2))
    grid = "origin" if old and method == "bilinear" else "centres"
    return call.builder.resize(call.x, call.first, sizes, method.removeprefix("bi"), grid)


def _upsample(call: LayerCall) -> Tensor:
    own = call.builder.extents(call.x)
    sizes = [
        own[axis] * n for axis, n in zip(_spatial_axes(call), call.per_axis("size"), strict=True)
    ]
    return resized(call, sizes, call.config.get("interpolation", "nearest"))


def _border(call: LayerCall) -> Tensor:
    sign, amounts = (
        (1, call.config["padding"]) if "Padding" in call.kind else (-1, call.config["cropping"])
    )
    if isinstance(amounts, int):
        amounts = [amounts] * call.rank
    elif len(amounts) == 2 * call.rank:
        amounts = [amounts[at : at + 2] for at in range(0, len(amounts), 2)]
    pairs = ((n, n) if isinstance(n, int) else n for n in amounts)
    sides = {
        axis: (sign * b, sign * a) for axis, (b, a) in zip(_spatial_axes(call), pairs, strict=True)
    }
    return call.builder.pad(call.x, sides, "zeros")


def _merge(call: LayerCall) -> Tensor:
    builder, xs = call.builder, call.arguments[0]
    kind = MERGES.get(call.config["mode"]) if call.kind == "Merge" else call.kind
    if kind is None:
        raise Unsupported("its mode has no row")
    fit = {"fit": "crop"} if any(isinstance(x, CroppedToSmallest) for x in xs) else {}
    if kind == "Concatenate":
        return builder.concat(xs, call.config.get("axis", -1), **fit)
    # These layers give an input with fewer axes more, straight after the batch.
    ndim = max(x.ndim for x in xs)
    xs = [builder.unsqueeze(x, range(1, 1 + ndim - x.ndim)) for x in xs]
    merged = (
        builder.merge("add" if kind == "Average" else kind.lower(), xs, **fit)
        if len(xs) > 1
        else xs[0]
    )
    return builder.scale_and_shift(merged, 1 / len(xs)) if kind == "Average" else merged


def _dropout(call: LayerCall) -> Tensor:
    if call.keywords.get("training") is True:
        raise Unsupported("it is called with training=True, so its output is random")
    if call.config.get("noise_shape"):
        call.builder.draft.assume(
            "a dropout's `noise_shape` is left out; it matters only in training"
        )
    return call.builder.pointwise(
        call.x, "dropout", rate=number(call.config["rate"]), spatial=call.kind != "Dropout"
    )


def _only_in_training(call: LayerCall) -> Tensor:
    call.builder.draft.assume(f"{call.kind} is left out; it acts only in training")
    return call.x


def _flatten(call: LayerCall) -> Tensor:
    first = call.config.get("data_format") == "channels_first"  # Keras 1 flattens as it finds
    x = call.builder.permute(call.x, [0, *range(2, call.x.ndim), 1]) if first else call.x
    return call.builder.flatten(x, 1)


def _lambda(call: LayerCall) -> Tensor:
    raise Unsupported("it holds Python code, which is never run")


LAYERS: dict[str, Converter] = {
    r"Conv\dD(Transpose)?": _activated(weighted.convolution),
    r"(Depthwise|Separable)Conv\dD": _activated(weighted.depthwise),
    "Dense": _activated(weighted.dense),
    "(Sync)?(Batch|Group|Layer|Instance)Normalization": weighted.norm,
    "Normalization": weighted.normalization,
    "PReLU": weighted.prelu,
    "Activation": _activated(lambda call: call.x),
    "(Leaky)?ReLU": _relu,
    "ELU": _elu,
    "(Log)?Softmax": _softmax,
    r"(Max|Average)Pooling\dD": _pool,
    r"Global(Max|Average)Pooling\dD": _global_pool,
    r"UpSampling\dD": _upsample,
    "Resizing": lambda call: resized(
        call, [call.config["height"], call.config["width"]], call.config["interpolation"]
    ),
    r"(ZeroPadding|Cropping)\dD": _border,
    "Concatenate|Add|Subtract|Multiply|Average|Merge": _merge,
    r"(Spatial)?Dropout(\dD)?": _dropout,
    "Gaussian(Noise|Dropout)|AlphaDropout|ActivityRegularization": _only_in_training,
    "Random(Flip|Rotation|Zoom|Translation|Contrast|Brightness)": _only_in_training,
    "Rescaling": lambda call: call.builder.scale_and_shift(
        call.x, call.config["scale"], call.config["offset"]
    ),
    "Flatten": _flatten,
    "Reshape": lambda call: call.builder.reshape(call.x, [1, *call.config["target_shape"]]),
    "Permute": lambda call: call.builder.permute(call.x, [0, *call.config["dims"]]),
    "Identity|Layer": lambda call: call.x,
    "Lambda": _lambda,
}


def converter_for(kind: str) -> Converter:
    for pattern, convert in LAYERS.items():
        if re.fullmatch(pattern, kind):
            return convert
    raise Unsupported("this kind of layer has no row")
