"""Each op as a PyTorch expression. Stock layers wherever they compute the right thing."""

from collections.abc import Iterable, Sequence

from unetspec.backends.code import Code, around, call, list_of, literal, uniform
from unetspec.backends.frame import Site, passes_as_is
from unetspec.backends.registry import torch_emitter
from unetspec.ir import ops
from unetspec.ir.arguments import on_axis, sides_on_axis
from unetspec.ir.ops.window import Window

LINEAR_MODES = ("linear", "bilinear", "trilinear")


def pad_list(sides: Iterable[tuple[int, int]]) -> str:
    """F.pad starts from the last axis."""
    return str([side for pair in reversed(list(sides)) for side in pair])


def slices(sides: Iterable[tuple[int, int]]) -> str:
    ranges = (f"{before or ''}:{-after or ''}" for before, after in sides)
    return f"[..., {', '.join(ranges)}]"


def geometry(windows: Sequence[Window]) -> list[str]:
    return [literal([w.extent for w in windows]), literal([w.stride for w in windows])]


def static_sides(windows: Sequence[Window]) -> list[tuple[int, int]] | None:
    sides = [(w.padding[0], w.padding[1] + w.overhang) for w in windows if w.padding]
    return sides if len(sides) == len(windows) else None


def is_padded(windows: Sequence[Window]) -> bool:
    return any(window.padding != (0, 0) or window.overhang for window in windows)


def stock_padding(site: Site, windows: Sequence[Window]) -> str | None:
    """The `padding` argument, if it can say what these windows need."""
    if not all(w.padding and w.padding[0] == w.padding[1] for w in windows):
        return None
    if passes_as_is(getattr(site.op, "padding", None)):
        return site.argument("padding")
    return uniform([w.padding[0] for w in windows if w.padding])


def initialised(op: ops.Linear, site: Site, layer: Code) -> str:
    groups = site.option("groups", 1) if op.init == "bilinear" else None
    return weighted(site, call(op.init, layer, groups=groups))


def weighted(site: Site, layer: Code) -> str:
    return site.module(call("frozen", layer) if getattr(site.op, "frozen", False) else layer)


def convolution(op: ops.Convolution, site: Site, name: str, **padding: str | None) -> str:
    layer = call(
        f"nn.{name}{site.rank}d",
        site.channels,
        site.argument("filters"),
        site.argument("kernel"),
        stride=site.option("stride", 1),
        **{key: None if code == "0" else code for key, code in padding.items()},
        dilation=site.option("dilation", 1),
        groups=site.option("groups", 1),
        bias=site.option("bias", True),
    )
    return initialised(op, site, layer)


def on_channels(module: str, site: Site) -> Code:
    """For the layers that act on the last axis."""
    if not site.rank:
        return call(module, site.x)
    return around("", call(module, f"{site.x}.movedim(1, -1)"), ".movedim(-1, 1)")


@torch_emitter(ops.Conv, module=True)
def _conv(op: ops.Conv, site: Site) -> Code:
    windows = [op.window(axis) for axis in range(site.rank)]
    padding, sides = stock_padding(site, windows), static_sides(windows)
    x: Code = site.x
    if padding is None:
        x = call("F.pad", x, pad_list(sides)) if sides else call("pad_same", x, *geometry(windows))
    elif op.padding == "same" and all(window.stride == 1 for window in windows):
        padding = '"same"'
    return call(convolution(op, site, "Conv", padding=padding), x)


@torch_emitter(ops.ConvTranspose, module=True)
def _conv_transpose(op: ops.ConvTranspose, site: Site) -> Code:
    padding, extra, rest = [], [], []
    for axis in range(site.rank):
        window, (before, after) = op.window(axis), op.trim(axis)
        stock = before if before - after < window.stride else max(after, 0)
        padding.append(stock)
        extra.append(max(stock - after, 0))
        rest.append((before - stock, max(after - stock, 0)))
    module = convolution(
        op, site, "ConvTranspose", padding=uniform(padding), output_padding=uniform(extra)
    )
    return around("", call(module, site.x), slices(rest) if any(map(any, rest)) else "")


@torch_emitter(ops.Dense, module=True)
def _dense(op: ops.Dense, site: Site) -> Code:
    layer = call("nn.Linear", site.channels, site.argument("units"), bias=site.option("bias", True))
    return on_channels(initialised(op, site, layer), site)


def pool_sizes(op: ops.Pool, site: Site) -> list[str]:
    kernel = site.argument("kernel")
    return [kernel] if op.stride is None else [kernel, site.argument("stride")]


def stock_pool(op: ops.Pool, site: Site, function: str, padding: str) -> Code:
    return call(
        function,
        site.x,
        *pool_sizes(op, site),
        padding=None if padding == "0" else padding,
        ceil_mode="True" if op.ceil else None,
    )


@torch_emitter(ops.MaxPool)
def _max_pool(op: ops.MaxPool, site: Site) -> Code:
    windows = [op.window(axis) for axis in range(site.rank)]
    function = f"F.max_pool{site.rank}d"
    if padding := stock_padding(site, windows):
        return stock_pool(op, site, function, padding)
    if sides := static_sides(windows):
        padded = call("F.pad", site.x, pad_list(sides), value="-math.inf")
    else:
        padded = call("pad_same", site.x, *geometry(windows), value="-math.inf")
    return call(function, padded, *pool_sizes(op, site))


@torch_emitter(ops.AvgPool)
def _avg_pool(op: ops.AvgPool, site: Site) -> Code:
    windows = [op.window(axis) for axis in range(site.rank)]
    function, padding = f"F.avg_pool{site.rank}d", stock_padding(site, windows)
    # avg_pool3d refuses an input smaller than its kernel, whatever the padding.
    if padding and ((op.padding != "same" and site.rank < 3) or not is_padded(windows)):
        return stock_pool(op, site, function, padding)
    if op.padding == "same":
        return call("avg_pool_uncounted", site.x, *geometry(windows), all_padding(site.x, windows))
    zeros = [window.padding or (0, 0) for window in windows]
    x = call("F.pad", site.x, pad_list(zeros)) if any(map(any, zeros)) else site.x
    if not any(window.overhang for window in windows):
        return call(function, x, *pool_sizes(op, site))
    overhang = pad_list((0, window.overhang) for window in windows)
    return call("avg_pool_uncounted", x, *geometry(windows), overhang)


def all_padding(x: str, windows: Sequence[Window]) -> Code:
    sides = static_sides(windows)
    return pad_list(sides) if sides else call("same_padding", x, *geometry(windows))


@torch_emitter(ops.MaxUnpool)
def _max_unpool(op: ops.MaxUnpool, site: Site) -> Code:
    windows = [op.pool.window(axis) for axis in range(site.rank)]
    source = site.variables[2]
    # The stock op leaves open which of several overlapping windows wins.
    if all(window.padding == (0, 0) and window.kernel == window.stride for window in windows):
        kernel, ceil = site.each_axis(op.pool.kernel), "True" if op.pool.ceil else None
        pool = call(
            f"F.max_pool{site.rank}d", source, kernel, ceil_mode=ceil, return_indices="True"
        )
        indices = site.temporary("indices", around("", pool, "[1]"))
        size = f"{source}.shape[2:]"
        return call(f"F.max_unpool{site.rank}d", site.x, indices, kernel, output_size=size)
    padding = all_padding(source, windows) if is_padded(windows) else None
    return call("max_unpool", site.x, source, *geometry(windows), padding=padding)


@torch_emitter(ops.GlobalAvgPool, ops.GlobalMaxPool)
def _global_pool(op: ops.GlobalPool, site: Site) -> Code:
    reduction = {"global_avg_pool": "mean", "global_max_pool": "amax"}[op.kind]
    axes = literal(tuple(range(2, 2 + site.rank)))
    return call(f"{site.x}.{reduction}", dim=axes, keepdim="True" if op.keep_axes else None)


def interpolate_linearly(op: ops.Resampling, site: Site, **size: str) -> Code:
    mode = literal(LINEAR_MODES[site.rank - 1])
    return call("F.interpolate", site.x, **size, mode=mode, align_corners=literal(op.align_corners))


@torch_emitter(ops.Upsample)
def _upsample(op: ops.Upsample, site: Site) -> Code:
    factor = site.argument("factor")
    if op.mode == "linear":
        return interpolate_linearly(op, site, scale_factor=factor)
    # Plain "nearest" multiplies by 1/factor, which is exact only for a power of two.
    exact = all(on_axis(op.factor, axis).bit_count() == 1 for axis in range(site.rank))
    return call(
        "F.interpolate",
        site.x,
        scale_factor=factor,
        mode='"nearest"' if exact else '"nearest-exact"',
    )


@torch_emitter(ops.Resize)
def _resize(op: ops.Resize, site: Site) -> Code:
    size = f"{site.variables[1]}.shape[2:]" if op.size is None else site.each_axis(op.size)
    if op.mode == "linear":
        return interpolate_linearly(op, site, size=size)
    return call("resize_nearest", site.x, size)


def to_size_of_like(op: ops.Border, site: Site, helper: str, mode: str | None = None) -> Code:
    offset = None if op.offset is None else site.each_axis(op.offset)
    return call(helper, site.x, f"{site.variables[1]}.shape[2:]", offset=offset, mode=mode)


@torch_emitter(ops.Crop)
def _crop(op: ops.Crop, site: Site) -> Code:
    if op.amount is None:
        return to_size_of_like(op, site, "crop_to")
    return site.x + slices(sides_on_axis(op.amount, axis) for axis in range(site.rank))


@torch_emitter(ops.Pad)
def _pad(op: ops.Pad, site: Site) -> Code:
    mode = None if op.mode == "zeros" else literal(op.mode)
    if op.amount is None:
        return to_size_of_like(op, site, "pad_to", mode)
    sides = [sides_on_axis(op.amount, axis) for axis in range(site.rank)]
    return call("F.pad", site.x, pad_list(sides), mode=mode)


@torch_emitter(ops.Concat)
def _concat(op: ops.Concat, site: Site) -> Code:
    cropped = op.fit == "crop" and site.rank
    parts = call("crop_to_smallest", *site.variables) if cropped else list_of(site.variables)
    return call("torch.cat", parts, dim="1")


@torch_emitter(ops.Add, ops.Subtract, ops.Multiply)
def _arithmetic(op: ops.Arithmetic, site: Site) -> Code:
    rank = max(shape.rank for shape in site.shapes)
    terms = [
        variable + (f"[..., {', '.join(['None'] * rank)}]" if shape.rank < rank else "")
        for variable, shape in zip(site.variables, site.shapes, strict=True)
    ]
    sized = op.sized(site.shapes)
    if op.fit == "crop" and len(sized) > 1:
        parts = site.temporary("parts", call("crop_to_smallest", *(terms[i] for i in sized)))
        for position, index in enumerate(sized):
            terms[index] = f"{parts}[{position}]"
    return f" {op.symbol} ".join(terms)


@torch_emitter(ops.BatchNorm, module=True)
def _batch_norm(op: ops.BatchNorm, site: Site) -> Code:
    layer = call(
        "FrozenBatchNorm" if op.frozen else f"nn.BatchNorm{max(site.rank, 1)}d",
        site.channels,
        eps=site.argument("epsilon"),
        momentum=site.argument("momentum"),
        affine=site.option("affine", True),
    )
    return call(weighted(site, layer), site.x)


@torch_emitter(ops.InstanceNorm, module=True)
def _instance_norm(op: ops.InstanceNorm, site: Site) -> Code:
    eps, affine = site.argument("epsilon"), site.argument("affine")
    layer = call(f"nn.InstanceNorm{site.rank}d", site.channels, eps=eps, affine=affine)
    return call(weighted(site, layer), site.x)


@torch_emitter(ops.GroupNorm, module=True)
def _group_norm(op: ops.GroupNorm, site: Site) -> Code:
    eps, affine = site.argument("epsilon"), site.option("affine", True)
    layer = call("nn.GroupNorm", site.argument("groups"), site.channels, eps=eps, affine=affine)
    return call(weighted(site, layer), site.x)


@torch_emitter(ops.LayerNorm, module=True)
def _layer_norm(op: ops.LayerNorm, site: Site) -> Code:
    eps, affine = site.argument("epsilon"), site.option("affine", True)
    layer = call("nn.LayerNorm", site.channels, eps=eps, elementwise_affine=affine)
    return on_channels(weighted(site, layer), site)


@torch_emitter(ops.Prelu, module=True)
def _prelu(op: ops.Prelu, site: Site) -> Code:
    return call(weighted(site, call("nn.PReLU", site.channels, init="0.25")), site.x)


@torch_emitter(ops.LeakyRelu, inline=True)
def _leaky_relu(op: ops.LeakyRelu, site: Site) -> Code:
    return call("F.leaky_relu", site.expression, negative_slope=site.argument("slope"))


@torch_emitter(ops.Softmax, ops.LogSoftmax, inline=True)
def _over_channels(op: ops.Activation, site: Site) -> Code:
    return call(f"F.{op.kind}", site.expression, dim="1")


@torch_emitter(ops.Sigmoid, ops.Tanh, inline=True)
def _torch_function(op: ops.Activation, site: Site) -> Code:
    return call(f"torch.{op.kind}", site.expression)


@torch_emitter(
    ops.Relu, ops.Relu6, ops.Elu, ops.Gelu, ops.Silu, ops.Softplus, ops.Mish, inline=True
)
def _functional(op: ops.Activation, site: Site) -> Code:
    return call(f"F.{op.kind}", site.expression)


@torch_emitter(ops.Dropout, module=True)
def _dropout(op: ops.Dropout, site: Site) -> Code:
    name = f"nn.Dropout{site.rank}d" if op.spatial and site.rank else "nn.Dropout"
    return call(site.module(call(name, site.argument("rate"))), site.x)


@torch_emitter(ops.Rescale)
def _rescale(op: ops.Rescale, site: Site) -> Code:
    factor, offset = site.argument("factor"), site.option("offset", 0.0)
    scaled = f"{site.x} * {f'({factor})' if ' ' in factor else factor}"
    return scaled if offset is None else f"{scaled} + {offset}"


@torch_emitter(ops.Flatten)
def _flatten(op: ops.Flatten, site: Site) -> Code:
    return f"{site.x}.movedim(1, -1).flatten(1)"


@torch_emitter(ops.Reshape)
def _reshape(op: ops.Reshape, site: Site) -> Code:
    source = f"{site.x}.movedim(1, -1)" if site.rank else site.x
    reshaped = call(f"{source}.reshape", f"{site.x}.shape[0]", *map(str, op.shape))
    return around("", reshaped, ".movedim(-1, 1)" if len(op.shape) > 1 else "")


@torch_emitter(ops.PixelShuffle)
def _pixel_shuffle(op: ops.PixelShuffle, site: Site) -> Code:
    if site.rank == 2 and isinstance(op.factor, int):
        return call("F.pixel_shuffle", site.x, site.argument("factor"))
    return call("pixel_shuffle", site.x, site.each_axis(op.factor))


@torch_emitter(ops.SliceChannels)
def _slice_channels(op: ops.SliceChannels, site: Site) -> Code:
    return f"{site.x}[:, {site.channel_slice()}]"
