"""Keras layers that have weights."""

import re
from typing import Any, get_args

import numpy as np

from unetspec.importers.builder import number
from unetspec.importers.draft import Array, Misfit, Unsupported
from unetspec.importers.keras.calls import LayerCall
from unetspec.importers.padding import Pairs
from unetspec.importers.tensors import Tensor
from unetspec.ir.ops.linear import Init
from unetspec.ir.ops.window import split

_BY_SCALE = {(2, "fan_in"): "he", (1, "fan_avg"): "glorot"}


def torch_layout(kernel: Array) -> Array:
    return kernel.transpose(-1, -2, *range(kernel.ndim - 2)) if kernel.ndim > 1 else kernel


def _init(call: LayerCall, key: str = "kernel_initializer") -> str:
    name = call.config.get(key) or "glorot_uniform"
    if isinstance(name, dict):
        own, name = name.get("config") or {}, name["class_name"]
        if name == "VarianceScaling":
            family = _BY_SCALE.get((own["scale"], own["mode"]))
            name = f"{family}_{own['distribution'].rpartition('_')[2]}"
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.rpartition(">")[2]).lower()
    if name in get_args(Init):
        return str(name)
    call.builder.draft.assume(
        "new weights start as `he_normal` where the source's initialiser has no equal"
    )
    return "he_normal"


def _linear(call: LayerCall, key: str = "kernel_initializer") -> dict[str, Any]:
    return {
        "bias": call.config.get("use_bias", True),
        "frozen": call.frozen,
        "init": _init(call, key),
    }


def _bias(call: LayerCall) -> str | None:
    return "bias" if call.config.get("use_bias", True) else None


def dense(call: LayerCall) -> Tensor:
    if call.config.get("lora_rank") or call.config.get("quantization_config"):
        raise Unsupported("it is quantised or has LoRA weights")
    weights = call.weights("weight", _bias(call))
    weights = weights and weights | {"weight": weights["weight"].T}
    return call.builder.dense(call.x, weights, units=call.config["units"], **_linear(call))


def _geometry(call: LayerCall) -> dict[str, Any]:
    keys = {"kernel": "kernel_size", "stride": "strides", "dilation": "dilation_rate"}
    return {ours: call.per_axis(theirs) for ours, theirs in keys.items()}


def _extents(call: LayerCall) -> list[int]:
    return [
        d * (k - 1) + 1
        for k, d in zip(call.per_axis("kernel_size"), call.per_axis("dilation_rate"), strict=True)
    ]


def _padding(call: LayerCall) -> str | Pairs:
    word, extents = call.config.get("padding", "valid"), _extents(call)
    if word == "causal":
        return [(k - 1, 0) for k in extents]
    if word == "full":
        return [(k - 1, k - 1) for k in extents]
    return (
        [(k // 2, (k - 1) // 2) for k in extents] if word == "same" and call.origin.theano else word
    )


def _trims(call: LayerCall) -> str | Pairs:
    """What a transposed convolution cuts from its full result."""
    word, extra, strides = (
        call.config["padding"],
        call.config.get("output_padding"),
        call.per_axis("strides"),
    )
    extents, same = _extents(call), word == "same"
    if fixed := call.config.get("output_shape"):
        sizes = call.builder.example_shape(call.builder.image(call.x, call.first))
        wanted = fixed[-call.rank :] if call.first else fixed[-call.rank - 1 : -1]
        totals = [
            (n - 1) * s + k - m for n, s, k, m in zip(sizes, strides, extents, wanted, strict=False)
        ]
    elif extra is not None:
        totals = [
            (k - k % 2) * same - n
            for k, n in zip(extents, call.per_axis("output_padding"), strict=True)
        ]
    elif same and call.origin.theano:
        totals = [k - s for k, s in zip(extents, strides, strict=True)]
    else:
        return str(word)
    starts = [
        same * (k // 2 if call.origin.theano else split(max(total, 0))[0])
        for k, total in zip(extents, totals, strict=True)
    ]
    return [(start, total - start) for start, total in zip(starts, totals, strict=True)]


def _kernel(call: LayerCall, kernel: Array, transposed: bool = False) -> Array:
    if call.origin.version < (2,):
        if call.rank == 1 and kernel.ndim == 4:
            is_new = (
                kernel.shape[:2] == (*call.per_axis("kernel_size"), 1)
                and kernel.shape[-1] == call.config["filters"]
            )
            kernel = torch_layout(kernel[:, 0]) if is_new else kernel[..., 0]
        elif not call.first:
            kernel = torch_layout(kernel)
        kernel = kernel.swapaxes(0, 1) if transposed else kernel
    else:
        kernel = torch_layout(kernel)
    # Theano convolves in the strict sense, where the others correlate.
    return np.flip(kernel, tuple(range(2, kernel.ndim))) if call.origin.theano else kernel


def convolution(call: LayerCall) -> Tensor:
    transposed = call.kind.endswith("Transpose") or call.config.get("transposed", False)
    weights = call.weights("weight", _bias(call))
    weights = weights and weights | {"weight": _kernel(call, weights["weight"], transposed)}
    own = {"filters": call.config["filters"], **_geometry(call), **_linear(call)}
    if transposed:
        return call.builder.windowed(
            call.x, call.first, "conv_transpose", _trims(call), weights, **own
        )
    return call.builder.windowed(
        call.x,
        call.first,
        "conv",
        _padding(call),
        weights,
        groups=call.config.get("groups") or 1,
        **own,
    )


def depthwise(call: LayerCall) -> Tensor:
    """Also the separable convolution, which is this and then a pointwise one."""
    builder, separable = call.builder, call.kind.startswith("Separable")
    if call.origin.version < (2,):
        raise Unsupported("the separable convolution of Keras 1 is not read")
    stored = call.weights("depthwise", "weight" if separable else None, _bias(call))
    channels = builder.extents(call.x)[1 if call.first else -1]
    if not isinstance(channels, int):
        raise Misfit("its channels are on another axis than those of the layers before")
    own = {**_geometry(call), **_linear(call, "depthwise_initializer"), "groups": channels}
    own["filters"], own["bias"] = (
        channels * call.config.get("depth_multiplier", 1),
        own["bias"] and not separable,
    )
    weights = None
    if stored:
        kernel = stored.pop("depthwise")
        weights = {"weight": _kernel(call, kernel.reshape(*kernel.shape[:-2], 1, -1))} | (
            {} if separable else stored
        )
    x = builder.windowed(call.x, call.first, "conv", _padding(call), weights, **own)
    if not separable:
        return x
    builder.name = f"{builder.name}_pointwise"
    weights = stored and stored | {"weight": torch_layout(stored["weight"])}
    return builder.on_image(
        x,
        call.first,
        "conv",
        weights,
        filters=call.config["filters"],
        kernel=1,
        **_linear(call, "pointwise_initializer"),
    )


def norm(call: LayerCall) -> Tensor:
    config, builder = call.config, call.builder
    (axis, *others) = (
        config["axis"] if isinstance(config.get("axis"), list) else [config.get("axis", -1)]
    )
    if others or config.get("rms_scaling") or config.get("renorm") or config.get("mode"):
        raise Unsupported("only a plain norm over one channel axis has a row")
    is_batch = call.kind.endswith("BatchNormalization")
    if is_batch and call.keywords.get("training") is True and not call.frozen:
        raise Unsupported("it is called with training=True, so its output depends on the batch")
    scale, center = config.get("scale", True), config.get("center", True)
    statistics = ("running_mean", "running_var") if is_batch else ()
    weights = call.weights("weight" if scale else None, "bias" if center else None, *statistics)
    own = {
        "epsilon": number(config.get("epsilon", 1e-3)),
        "affine": scale or center,
        "frozen": call.frozen,
    }
    if scale != center:
        builder.draft.assume(
            "a norm with only a scale or only a shift gets the other too, at its neutral value"
        )
        if weights:
            known = weights["weight" if scale else "bias"]
            weights = {"weight": np.ones_like(known), "bias": np.zeros_like(known)} | weights
    if is_batch:
        if weights and call.origin.version < (1, 0, 7):
            # These versions store the deviation, and add epsilon outside the root.
            weights["running_var"] = (weights["running_var"] + own["epsilon"]) ** 2 - own["epsilon"]
        momentum = round(1 - number(config.get("momentum", 0.99)), 12)
        return builder.on_channels(call.x, axis, "batch_norm", weights, momentum=momentum, **own)
    if call.kind == "LayerNormalization":
        return builder.on_channels(call.x, axis, "layer_norm", weights, **own)
    if "groups" not in config:
        raise Unsupported("this kind adds epsilon to the deviation, and no row does")
    row = builder.image(call.x, first := axis == 1 and call.x.ndim > 2)
    if config["groups"] in (-1, builder.shapes[row].channels):
        return builder.plain(builder.add("instance_norm", [row], weights, **own), first)
    return builder.plain(
        builder.add("group_norm", [row], weights, groups=config["groups"], **own), first
    )


def prelu(call: LayerCall) -> Tensor:
    if weights := call.weights("weight"):
        return call.builder.prelu(call.x, weights["weight"], call.frozen)
    return call.builder.pointwise(call.x, "prelu", frozen=call.frozen)


def normalization(call: LayerCall) -> Tensor:
    """The preprocessing layer, with given or adapted moments."""
    config = call.config
    if config.get("mean") is None and not call.stored:
        raise Unsupported("its mean and variance are among the weights, which were not given")
    mean, variance = (
        (call.stored or [])[:2]
        if config.get("mean") is None
        else (config["mean"], config["variance"])
    )
    axes = config.get("axis") or []
    tail = [1] * (call.x.ndim - 1 - np.ravel(axes)[0] % call.x.ndim) if np.size(axes) else []
    mean, deviation = (
        np.reshape(mean, (-1, *tail)),
        np.maximum(np.sqrt(np.reshape(variance, (-1, *tail))), 1e-7),
    )
    if config.get("invert"):
        return call.builder.scale_and_shift(call.x, deviation, mean)
    return call.builder.scale_and_shift(call.x, 1 / deviation, -mean / deviation)
