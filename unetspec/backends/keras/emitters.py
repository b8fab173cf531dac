"""Each op as Keras layers. Stock layers wherever they compute the right thing."""

from collections.abc import Sequence

from unetspec.backends.code import Code, around, call, flat, list_of, literal
from unetspec.backends.frame import Frame, Site
from unetspec.backends.keras.weights import layer_name
from unetspec.backends.registry import keras_emitter
from unetspec.ir import ops
from unetspec.ir.arguments import on_axis, sides_on_axis

Sides = Sequence[tuple[int, int]]

LINEAR_WEIGHTS = {"weight": "kernel", "bias": "bias"}
NORM_WEIGHTS = {"weight": "gamma", "bias": "beta"}
STATISTICS = {"running_mean": "moving_mean", "running_var": "moving_variance"}
MERGE_LAYERS = {
    "concat": "Concatenate",
    "add": "Add",
    "subtract": "Subtract",
    "multiply": "Multiply",
}


def name_code(frame: Frame, path: str) -> str:
    """A path, built from the `name` that a block is called with."""
    rest = layer_name(path.removeprefix(frame.path))
    return literal(rest) if not frame.path else f'f"{{name}}{rest}"' if rest else "name"


def layer(
    site: Site,
    kind: str,
    /,
    *arguments: Code,
    on: Code | None = None,
    part: Code | None = None,
    **keywords: Code | None,
) -> Code:
    """A layer applied to `on`. It is named by the op's path, and its `part` if it has several."""
    name = name_code(site.frame, f"{site.node.path}.{flat(part)}" if part else site.node.path)
    frozen = "False" if getattr(site.op, "frozen", False) and not part else None
    made = call(kind, *arguments, **keywords, trainable=frozen, name=name)
    return around("", made, f"({flat(on or site.x)})")


def stock_border(site: Site, kind: str, sides: Sides, part: str = "") -> Code:
    return layer(
        site, f"layers.{kind}{site.rank}D", literal(sides if site.rank > 1 else sides[0]), part=part
    )


def pad_first(site: Site, sides: Sides) -> None:
    if any(map(any, sides)):
        site.first(stock_border(site, "ZeroPadding", sides, part="pad"))


def linear_options(op: ops.Linear, site: Site, activation: str | None) -> dict[str, Code | None]:
    start = (
        call("Bilinear", groups=site.option("groups", 1))
        if op.init == "bilinear"
        else literal(op.init)
    )
    return {
        "activation": activation and literal(activation),
        "use_bias": site.option("bias", True),
        "kernel_initializer": start,
    }


@keras_emitter(ops.Dense, weights=LINEAR_WEIGHTS, takes_activation=True)
def _dense(op: ops.Dense, site: Site) -> Code:
    options = linear_options(op, site, site.activation)
    return layer(site, "layers.Dense", site.argument("units"), **options)


def _skips_pixels(op: ops.Convolution | ops.Pool, rank: int) -> bool:
    """Where a 3D window skips two pixels or more, TensorFlow's "same" pads by a negative amount.

    That shifts the windows, on every CPU on which it does not use oneDNN.
    """
    windows = [op.window(axis) for axis in range(rank)]
    return rank == 3 and any(window.stride > window.extent + 1 for window in windows)


@keras_emitter(ops.Conv, ops.ConvTranspose, weights=LINEAR_WEIGHTS, takes_activation=True)
def _convolution(op: ops.Conv | ops.ConvTranspose, site: Site) -> Code:
    activation = site.activation
    windows = [op.window(axis) for axis in range(site.rank)]
    transposed = isinstance(op, ops.ConvTranspose)
    cut: Sides = []
    same = op.padding == "same"
    # With a deep, strided 3D kernel, TensorFlow's own "same" corrupts the gradient on a CPU.
    unsafe = same and site.rank == 3 and windows[0].stride > 1 and windows[0].extent > 5
    unsafe = unsafe or (same and _skips_pixels(op, site.rank))
    if isinstance(op, ops.ConvTranspose) and (unsafe or not isinstance(op.padding, str)):
        cut = _extend_and_cut(op, site)
    elif unsafe:
        extents = literal([window.extent for window in windows])
        site.first(layer(site, "PadSame", extents, site.each_axis(op.stride), part="pad"))
    elif not isinstance(op.padding, str):
        pad_first(site, [window.padding or (0, 0) for window in windows])
    padding = '"same"' if same and not unsafe else None
    dilated = any(window.dilation > 1 for window in windows)
    if dilated and (transposed or any(window.stride > 1 for window in windows)):
        kind, inside = "DilatedConv", None
        shape = [site.each_axis(value) for value in (op.kernel, op.stride, op.dilation)]
        geometry = {"padding": padding, "transposed": "True" if transposed else None}
    else:
        kind = f"layers.Conv{site.rank}DTranspose" if transposed else f"layers.Conv{site.rank}D"
        inside = activation
        shape = [site.argument("kernel")]
        strides, dilation = site.option("stride", 1), site.option("dilation", 1)
        geometry = {"strides": strides, "padding": padding, "dilation_rate": dilation}
    options = {**geometry, "groups": site.option("groups", 1), **linear_options(op, site, inside)}
    code = layer(site, kind, site.argument("filters"), *shape, **options)
    if any(map(any, cut)):
        site.first(code)
        code = stock_border(site, "Cropping", cut, part="crop")
    if activation and not inside:
        site.first(code)
        code = layer(site, "layers.Activation", literal(activation), part="activation")
    return code


def _extend_and_cut(op: ops.ConvTranspose, site: Site) -> Sides:
    """Numeric padding from a `valid` layer: zeros lengthen its input, and its output is cut."""
    zeros, cut = [], []
    for axis in range(site.rank):
        window, (before, after) = op.window(axis), op.trim(axis)
        after -= min(window.extent - window.stride, 0)
        pixels = max(-(after // window.stride), 0)
        zeros.append((0, pixels))
        cut.append((before, after + pixels * window.stride))
    pad_first(site, zeros)
    return cut


def numeric_sides(op: ops.Pool, site: Site) -> Sides:
    """The padding that a stock pool cannot add itself."""
    if op.padding == "same":
        return [(0, 0)] * site.rank
    return [op.window(axis).padding or (0, 0) for axis in range(site.rank)]


def pool_layer(op: ops.Pool, site: Site, kind: str) -> Code:
    strides = None if op.stride is None else site.argument("stride")
    padding = '"same"' if op.padding == "same" else None
    return layer(site, kind, site.argument("kernel"), strides=strides, padding=padding)


@keras_emitter(ops.MaxPool)
def _max_pool(op: ops.MaxPool, site: Site) -> Code:
    sides = [
        (before, after + op.window(axis).overhang)
        for axis, (before, after) in enumerate(numeric_sides(op, site))
    ]
    if any(map(any, sides)):
        site.first(layer(site, "Pad", literal(sides), '"lowest"', part="pad"))
    kind = "MaxPooling3D" if site.rank == 3 else f"layers.MaxPooling{site.rank}D"
    return pool_layer(op, site, kind)


@keras_emitter(ops.AvgPool)
def _avg_pool(op: ops.AvgPool, site: Site) -> Code:
    pad_first(site, numeric_sides(op, site))
    overhang = [op.window(axis).overhang for axis in range(site.rank)]
    if any(overhang):
        geometry = site.each_axis(op.kernel), site.each_axis(op.step), literal(overhang)
        return layer(site, "CeilAveragePooling", *geometry)
    if op.padding == "same" and _skips_pixels(op, site.rank):
        return pool_layer(op, site, "AveragePooling3D")
    return pool_layer(op, site, f"layers.AveragePooling{site.rank}D")


@keras_emitter(ops.MaxUnpool)
def _max_unpool(op: ops.MaxUnpool, site: Site) -> Code:
    sides = [op.pool.window(axis).padding for axis in range(site.rank)]
    before = None if None in sides else [pair[0] for pair in sides if pair]
    geometry = site.each_axis(op.pool.kernel), site.each_axis(op.pool.step)
    inputs = f"[{site.x}, {site.variables[2]}]"
    return layer(site, "MaxUnpooling", *geometry, before=literal(before), on=inputs)


@keras_emitter(ops.GlobalAvgPool, ops.GlobalMaxPool)
def _global_pool(op: ops.GlobalPool, site: Site) -> Code:
    reduction = {"global_avg_pool": "Average", "global_max_pool": "Max"}[op.kind]
    kind = f"layers.Global{reduction}Pooling{site.rank}D"
    return layer(site, kind, keepdims="True" if op.keep_axes else None)


def all_inputs(site: Site) -> str:
    return flat(list_of(site.variables))


def resize(op: ops.Resampling, site: Site, on: str = "", **target: str) -> Code:
    corners = "True" if op.align_corners else None
    return layer(site, "Resize", literal(op.mode), on=on, **target, align_corners=corners)


@keras_emitter(ops.Upsample)
def _upsample(op: ops.Upsample, site: Site) -> Code:
    if op.mode == "nearest":
        factor = site.argument("factor") if site.rank > 1 else str(on_axis(op.factor, 0))
        return layer(site, f"layers.UpSampling{site.rank}D", factor)
    if site.rank == 2 and not op.align_corners:
        return layer(
            site, "layers.UpSampling2D", site.argument("factor"), interpolation='"bilinear"'
        )
    return resize(op, site, factor=site.each_axis(op.factor))


@keras_emitter(ops.Resize)
def _resize(op: ops.Resize, site: Site) -> Code:
    if op.size is None:
        return resize(op, site, on=all_inputs(site))
    return resize(op, site, size=site.each_axis(op.size))


def to_size_of_like(op: ops.Border, site: Site, kind: str, *arguments: Code) -> Code:
    offset = None if op.offset is None else site.each_axis(op.offset)
    return layer(site, kind, *arguments, offset=offset, on=all_inputs(site))


@keras_emitter(ops.Crop)
def _crop(op: ops.Crop, site: Site) -> Code:
    if op.amount is None:
        return to_size_of_like(op, site, "CropLike")
    sides = [sides_on_axis(op.amount, axis) for axis in range(site.rank)]
    return stock_border(site, "Cropping", sides)


@keras_emitter(ops.Pad)
def _pad(op: ops.Pad, site: Site) -> Code:
    if op.amount is None:
        return to_size_of_like(op, site, "PadLike", literal(op.mode))
    sides = [sides_on_axis(op.amount, axis) for axis in range(site.rank)]
    if op.mode != "zeros" or site.rank == 3:
        return layer(site, "Pad", literal(sides), literal(op.mode))
    return stock_border(site, "ZeroPadding", sides)


@keras_emitter(ops.Concat, ops.Add, ops.Subtract, ops.Multiply)
def _merge(op: ops.Merge, site: Site) -> Code:
    rank = max(shape.rank for shape in site.shapes)
    terms = site.variables
    for index, shape in enumerate(site.shapes):
        if shape.rank < rank:
            axes = f"({'1, ' * rank}{terms[index]}.shape[-1])"
            spread = layer(site, "layers.Reshape", axes, on=terms[index], part=f"spread{index}")
            terms[index] = site.temporary("spread", spread)
    inputs, sized = flat(list_of(terms)), op.sized(site.shapes)
    if op.fit == "crop" and len(sized) > 1 and rank:
        images = flat(list_of(terms[index] for index in sized))
        inputs = parts = site.temporary(
            "parts", layer(site, "CropToSmallest", on=images, part="crop")
        )
        if len(sized) < len(terms):
            inputs = flat(
                list_of(
                    f"{parts}[{sized.index(i)}]" if i in sized else t for i, t in enumerate(terms)
                )
            )
    return layer(site, f"layers.{MERGE_LAYERS[op.kind]}", on=inputs)


def norm_options(site: Site) -> dict[str, Code | None]:
    affine = site.option("affine", True)
    return {"epsilon": site.argument("epsilon"), "center": affine, "scale": affine}


@keras_emitter(ops.BatchNorm, weights=NORM_WEIGHTS | STATISTICS)
def _batch_norm(op: ops.BatchNorm, site: Site) -> Code:
    options, momentum = norm_options(site), site.argument("momentum")
    # Keras's momentum is the old statistics' weight.
    if momentum == literal(op.momentum):
        kept = literal(round(1 - op.momentum, 15))
    else:
        kept = f"1 - ({momentum})" if " " in momentum else f"1 - {momentum}"
    return layer(site, "layers.BatchNormalization", momentum=kept, **options)


@keras_emitter(ops.InstanceNorm, weights=NORM_WEIGHTS)
def _instance_norm(op: ops.InstanceNorm, site: Site) -> Code:
    return layer(site, "layers.GroupNormalization", groups="-1", **norm_options(site))


@keras_emitter(ops.GroupNorm, weights=NORM_WEIGHTS)
def _group_norm(op: ops.GroupNorm, site: Site) -> Code:
    options = norm_options(site)
    return layer(site, "layers.GroupNormalization", groups=site.argument("groups"), **options)


@keras_emitter(ops.LayerNorm, weights=NORM_WEIGHTS)
def _layer_norm(op: ops.LayerNorm, site: Site) -> Code:
    return layer(site, "layers.LayerNormalization", **norm_options(site))


@keras_emitter(ops.Relu, by_name=True)
def _relu(op: ops.Relu, site: Site) -> Code:
    return layer(site, "layers.ReLU")


@keras_emitter(ops.LeakyRelu)
def _leaky_relu(op: ops.LeakyRelu, site: Site) -> Code:
    return layer(site, "layers.LeakyReLU", negative_slope=site.argument("slope"))


@keras_emitter(ops.Prelu, weights={"weight": "alpha"})
def _prelu(op: ops.Prelu, site: Site) -> Code:
    return layer(site, "PReLU")


@keras_emitter(ops.Relu6, ops.Elu, ops.Gelu, ops.Silu, ops.Softplus, ops.Mish, by_name=True)
@keras_emitter(ops.Sigmoid, ops.Tanh, ops.Softmax, ops.LogSoftmax, by_name=True)
def _named_activation(op: ops.Activation, site: Site) -> Code:
    return layer(site, "layers.Activation", literal(op.kind))


@keras_emitter(ops.Dropout)
def _dropout(op: ops.Dropout, site: Site) -> Code:
    kind = f"layers.SpatialDropout{site.rank}D" if op.spatial and site.rank else "layers.Dropout"
    return layer(site, kind, site.argument("rate"))


@keras_emitter(ops.Rescale)
def _rescale(op: ops.Rescale, site: Site) -> Code:
    return layer(
        site, "layers.Rescaling", site.argument("factor"), offset=site.option("offset", 0.0)
    )


@keras_emitter(ops.Flatten)
def _flatten(op: ops.Flatten, site: Site) -> Code:
    if site.flattens_to is None or not site.rank:
        return layer(site, "layers.Flatten")
    # Flatten would leave the length unknown, since the input's size is open.
    return layer(site, "layers.Reshape", f"({site.flattens_to} * {site.x}.shape[-1],)")


@keras_emitter(ops.Reshape)
def _reshape(op: ops.Reshape, site: Site) -> Code:
    return layer(site, "layers.Reshape", literal(op.shape))


@keras_emitter(ops.PixelShuffle)
def _pixel_shuffle(op: ops.PixelShuffle, site: Site) -> Code:
    return layer(site, "PixelShuffle", site.each_axis(op.factor))


@keras_emitter(ops.SliceChannels)
def _slice_channels(op: ops.SliceChannels, site: Site) -> Code:
    return layer(site, "layers.Identity", on=f"{site.x}[..., {site.channel_slice()}]")
