"""Copied into generated Keras code, each only where it is used. Never imported."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops


def check_size(sizes: Sequence[int]) -> None:
    """Stands for the one that each generated file has of its own."""


Shape = Sequence[Any]


def repeat(
    times: int,
    block: Callable[..., KerasTensor],
    x: KerasTensor,
    /,
    *others: KerasTensor,
    name: str,
    **arguments: Any,
) -> KerasTensor:
    """Chain a block, with new weights each time."""
    for index in range(times):
        x = block(x, *others, name=f"{name}-{index}", **arguments)
    return x


@keras.saving.register_keras_serializable(package="SIZES")
class CheckSize(layers.Layer):
    """Passes its inputs on, having checked the size of the one at `index`."""

    def __init__(self, index: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.index = index

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, inputs: Any) -> Any:
        sizes = keras.tree.flatten(inputs)[self.index].shape[1:-1]
        if all(isinstance(size, int) for size in sizes):
            check_size(sizes)
        return inputs


def unsized(shape: Shape, channels: int | None = None) -> Shape:
    return (shape[0], *[None] * (len(shape) - 2), channels or shape[-1])


def spatial_size(x: Any) -> list[Any]:
    return list(ops.shape(x)[1:-1])


def as_vector(values: Any, axis: int, rank: int) -> Any:
    """Lay a 1D tensor along one spatial axis, ready to broadcast."""
    return ops.reshape(values, [-1 if a == axis else 1 for a in range(-1, rank + 1)])


@keras.saving.register_keras_serializable(package="unetspec")
class Bilinear(keras.initializers.Initializer):
    """Starts a convolution as linear interpolation of each channel on its own."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def get_config(self) -> dict[str, Any]:
        return {"groups": self.groups}

    def __call__(self, shape: Shape, dtype: str | None = None) -> Any:
        kernel = ops.tile(
            ops.eye(shape[-2], shape[-1] // self.groups), (1, self.groups)
        )
        for size in reversed(shape[:-2]):
            distance = ops.abs(ops.arange(size, dtype="float32") - (size - 1) / 2)
            kernel = ops.tensordot(1 - distance / ((size + 1) // 2), kernel, axes=0)
        return ops.cast(kernel, dtype or "float32")


@keras.saving.register_keras_serializable(package="unetspec")
class DilatedConv(layers.Layer):
    """A dilated convolution with a stride or transposed, which stock layers refuse."""

    def __init__(
        self,
        filters: int,
        kernel_size: Shape,
        strides: Shape,
        dilation_rate: Shape,
        padding: str = "valid",
        groups: int = 1,
        use_bias: bool = True,
        kernel_initializer: Any = "he_normal",
        transposed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.kernel_size, self.groups = filters, kernel_size, groups
        self.strides, self.dilation_rate = tuple(strides), dilation_rate
        self.padding, self.transposed = padding, transposed
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)

    def get_config(self) -> dict[str, Any]:
        keys = ["filters", "kernel_size", "strides", "dilation_rate", "padding"]
        keys += ["groups", "use_bias", "transposed"]
        config = {key: getattr(self, key) for key in keys}
        initializer = keras.initializers.serialize(self.kernel_initializer)
        return {**super().get_config(), **config, "kernel_initializer": initializer}

    def build(self, shape: Shape) -> None:
        channels = (shape[-1] // self.groups, self.filters)
        size = (*self.kernel_size, *channels[:: -1 if self.transposed else 1])
        self.kernel = self.add_weight(size, self.kernel_initializer, name="kernel")
        if self.use_bias:
            self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape, self.filters)

    def call(self, x: Any) -> Any:
        kernel = ops.convert_to_tensor(self.kernel)
        for axis, rate in enumerate(self.dilation_rate):
            taps = ops.unstack(kernel, axis=axis)
            gap = [ops.zeros_like(taps[0])] * (rate - 1)
            spread = [part for tap in taps for part in (*gap, tap)]
            kernel = ops.stack(spread[len(gap) :], axis=axis)
        convolve = ops.conv_transpose if self.transposed else ops.conv
        x = convolve(x, kernel, self.strides, self.padding)
        return x + self.bias if self.use_bias else x


def pad_axes(x: Any, sides: Shape, mode: str) -> Any:
    """Pad the spatial axes; `mode` may also be "lowest", which no maximum chooses."""
    if mode in ("zeros", "lowest"):
        # As a plain 0, TensorFlow would fuse this into a "same" Conv3D, and lose it.
        value = ops.convert_to_tensor(0.0 if mode == "zeros" else -math.inf, x.dtype)
        return ops.pad(x, [[0, 0], *map(list, sides), [0, 0]], constant_values=value)
    for axis, (before, after) in enumerate(sides, start=1):
        last = ops.shape(x)[axis] - 1
        index = ops.arange(-before, last + 1 + after, dtype="int32")
        if mode == "reflect":
            index = last - ops.abs(last - ops.abs(index))
        x = ops.take(x, ops.clip(index, 0, last), axis=axis)
    return x


@keras.saving.register_keras_serializable(package="unetspec")
class Pad(layers.Layer):
    def __init__(self, sides: Shape, mode: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sides, self.mode = sides, mode

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape)

    def call(self, x: Any) -> Any:
        return pad_axes(x, self.sides, self.mode)


def same_sides(x: Any, kernel: Shape, strides: Shape) -> list[tuple[Any, Any]]:
    axes = zip(spatial_size(x), kernel, strides, strict=True)
    spare = (k - 1 - (n - 1) % s for n, k, s in axes)
    totals = [(pixels + abs(pixels)) // 2 for pixels in spare]  # never below zero
    return [(total // 2, total - total // 2) for total in totals]


@keras.saving.register_keras_serializable(package="unetspec")
class PadSame(layers.Layer):
    """Pads as "same" does, whose gradient TensorFlow gets wrong for deep 3D kernels."""

    def __init__(self, kernel: Shape, strides: Shape, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel, self.strides = kernel, strides

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape)

    def call(self, x: Any) -> Any:
        return pad_axes(x, same_sides(x, self.kernel, self.strides), "zeros")


@keras.saving.register_keras_serializable(package="unetspec")
class PadLike(layers.Layer):
    """Pads `offset` before, or evenly with the odd pixel added at the end."""

    def __init__(self, mode: str, offset: Shape = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode, self.offset = mode, offset

    def compute_output_shape(self, shapes: Shape) -> Shape:
        return unsized(shapes[0])

    def call(self, inputs: list[Any]) -> Any:
        have, wanted = map(spatial_size, inputs)
        totals = [b - a for a, b in zip(have, wanted, strict=True)]
        before = self.offset or [total // 2 for total in totals]
        sides = [(b, total - b) for b, total in zip(before, totals, strict=True)]
        return pad_axes(inputs[0], sides, self.mode)


def crop_to(x: Any, size: Shape, offset: Shape = ()) -> Any:
    """Crop from `offset`, or at the centre with the odd pixel cut at the end."""
    spare = (have - n for have, n in zip(spatial_size(x), size, strict=True))
    starts = offset or [pixels // 2 for pixels in spare]
    window = (slice(a, a + n) for a, n in zip(starts, size, strict=True))
    return x[(slice(None), *window)]


@keras.saving.register_keras_serializable(package="unetspec")
class CropLike(layers.Layer):
    def __init__(self, offset: Shape = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.offset = offset

    def compute_output_shape(self, shapes: Shape) -> Shape:
        return unsized(shapes[0])

    def call(self, inputs: list[Any]) -> Any:
        return crop_to(inputs[0], spatial_size(inputs[1]), self.offset)


@keras.saving.register_keras_serializable(package="unetspec")
class CropToSmallest(layers.Layer):
    def compute_output_shape(self, shapes: Shape) -> Shape:
        return [unsized(shape) for shape in shapes]

    def call(self, inputs: list[Any]) -> list[Any]:
        size = []
        for sizes in zip(*map(spatial_size, inputs), strict=True):
            known = all(isinstance(n, int) for n in sizes)
            size.append(min(sizes) if known else ops.min(ops.stack(list(sizes))))
        return [crop_to(x, size) for x in inputs]


@keras.saving.register_keras_serializable(package="unetspec")
class MaxPooling3D(layers.MaxPooling3D):
    """Pools in two 2D steps, as TensorFlow's 3D gradient is too large at ties."""

    def call(self, x: Any) -> Any:
        (depth, *kernel), (step, *strides) = self.pool_size, self.strides
        batch, slices, height, width, channels = ops.shape(x)
        x = ops.reshape(x, (batch * slices, height, width, channels))
        x = ops.max_pool(x, tuple(kernel), tuple(strides), self.padding)
        _, height, width, _ = ops.shape(x)
        x = ops.reshape(x, (batch, slices, height * width, channels))
        x = ops.max_pool(x, (depth, 1), (step, 1), self.padding)
        return ops.reshape(x, (batch, ops.shape(x)[1], height, width, channels))


@keras.saving.register_keras_serializable(package="unetspec")
class AveragePooling3D(layers.AveragePooling3D):
    """Cuts off what no window reads, by which TensorFlow would shift the windows."""

    def call(self, x: Any) -> Any:
        axes = zip(spatial_size(x), self.pool_size, self.strides, strict=True)
        read = (slice((n - 1) // s * s + k) for n, k, s in axes)
        return super().call(x[(slice(None), *read)])


@keras.saving.register_keras_serializable(package="unetspec")
class CeilAveragePooling(layers.Layer):
    """Lets the last window hang over the end, and leaves that out of the count."""

    def __init__(
        self, kernel: Shape, strides: Shape, overhang: Shape, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.kernel, self.strides, self.overhang = kernel, strides, overhang

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape)

    def pool(self, x: Any) -> Any:
        x = pad_axes(x, [(0, after) for after in self.overhang], "zeros")
        return ops.average_pool(x, tuple(self.kernel), tuple(self.strides))

    def call(self, x: Any) -> Any:
        return self.pool(x) / self.pool(ops.ones_like(x[:1, ..., :1]))


@keras.saving.register_keras_serializable(package="unetspec")
class MaxUnpooling(layers.Layer):
    """Puts each value where pooling the second input finds that window's maximum."""

    def __init__(
        self, kernel: Shape, strides: Shape, before: Shape | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.kernel, self.strides, self.before = kernel, strides, before

    def compute_output_shape(self, shapes: Shape) -> Shape:
        return unsized(shapes[1])

    def call(self, inputs: list[Any]) -> Any:
        x, source = inputs
        pooled, sizes = spatial_size(x), spatial_size(source)
        axes = list(zip(self.kernel, self.strides, pooled, sizes, strict=True))
        same = same_sides(source, self.kernel, self.strides)
        before = self.before or [pair[0] for pair in same]
        sides = [(b, k) for b, k in zip(before, self.kernel, strict=True)]
        padded = pad_axes(ops.stop_gradient(source), sides, "lowest")
        best = chosen = None
        for tap, offsets in enumerate(itertools.product(*map(range, self.kernel))):
            starts = zip(offsets, self.strides, pooled, strict=True)
            window = (slice(o, o + (m - 1) * s + 1, s) for o, s, m in starts)
            value = padded[(slice(None), *window)]
            # ops.argmax would break a tie between 0 and -0 unlike a pool does.
            chosen = ops.where(value > best, tap, chosen) if tap else 0
            best = ops.maximum(best, value) if tap else value
        chosen = chosen + ops.zeros_like(x, dtype="int32")
        result = ops.zeros_like(source, dtype=x.dtype)
        # Of overlapping windows that chose one pixel, the last wins.
        overlaps = (reversed(range(-(-k // s))) for k, s, _, _ in axes)
        for backs in itertools.product(*overlaps):
            values, choices, tap, inside = x, chosen, 0, True
            for axis, (k, s, m, n) in enumerate(axes):
                pixel = ops.arange(n, dtype="int32") + before[axis]
                index = pixel // s - backs[axis]
                offset = pixel - index * s
                valid = (index >= 0) & (index < m) & (offset < k)
                inside = as_vector(valid, axis, len(axes)) & inside
                tap = tap * k + as_vector(offset, axis, len(axes))
                values = ops.take(values, ops.clip(index, 0, m - 1), axis=axis + 1)
                choices = ops.take(choices, ops.clip(index, 0, m - 1), axis=axis + 1)
            result = ops.where((choices == tap) & inside, values, result)
        return result


def resample(x: Any, size: Shape, mode: str, align_corners: bool) -> Any:
    """Nearest or linear resampling, one axis at a time."""
    for axis, (have, wanted) in enumerate(zip(spatial_size(x), size, strict=True)):
        # Positions are whole numbers of up to 64 bits, which JAX has only in NumPy.
        maths = np if isinstance(have, int) and isinstance(wanted, int) else ops
        if maths is ops:
            have, wanted = ops.cast(have, "int64"), ops.cast(wanted, "int64")
        index = maths.arange(wanted, dtype="int64")
        if align_corners:
            scaled, unit = index * (have - 1), maths.maximum(wanted - 1, 1)
        else:
            scaled, unit = (2 * index + 1) * have, 2 * wanted
        if mode == "nearest":
            x = ops.take(x, scaled // unit, axis=axis + 1)
            continue
        scaled = scaled if align_corners else maths.maximum(scaled - wanted, 0)
        low = ops.take(x, scaled // unit, axis=axis + 1)
        high = ops.take(x, maths.minimum(scaled // unit + 1, have - 1), axis=axis + 1)
        weight = ops.cast(scaled % unit / unit, x.dtype)
        x = low + (high - low) * as_vector(weight, axis, len(size))
    return x


@keras.saving.register_keras_serializable(package="unetspec")
class Resize(layers.Layer):
    """Resamples by `factor`, to `size`, or to the size of a second input."""

    def __init__(
        self,
        mode: str,
        factor: Shape = (),
        size: Shape = (),
        align_corners: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.factor, self.size = mode, factor, size
        self.align_corners = align_corners

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape if self.factor or self.size else shape[0])

    def call(self, inputs: Any) -> Any:
        x, like = (inputs, inputs) if self.factor or self.size else inputs
        size = self.size or spatial_size(like)
        if self.factor:
            size = [n * f for n, f in zip(size, self.factor, strict=True)]
        return resample(x, size, self.mode, self.align_corners)


@keras.saving.register_keras_serializable(package="unetspec")
class PixelShuffle(layers.Layer):
    """Trades channels for resolution, in PyTorch's channel order."""

    def __init__(self, factor: Shape, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def compute_output_shape(self, shape: Shape) -> Shape:
        return unsized(shape, shape[-1] // math.prod(self.factor))

    def call(self, x: Any) -> Any:
        rank, size = len(self.factor), spatial_size(x)
        channels = x.shape[-1] // math.prod(self.factor)
        x = ops.reshape(x, (-1, *size, channels, *self.factor))
        pairs = (axis + skip for axis in range(1, rank + 1) for skip in (0, rank + 1))
        x = ops.transpose(x, (0, *pairs, rank + 1))
        size = [n * f for n, f in zip(size, self.factor, strict=True)]
        return ops.reshape(x, (-1, *size, channels))


@keras.saving.register_keras_serializable(package="unetspec")
class PReLU(layers.Layer):
    """One slope per channel. Unlike the stock layer, it has a gradient at zero."""

    def build(self, shape: Shape) -> None:
        start = keras.initializers.Constant(0.25)
        self.alpha = self.add_weight(shape[-1:], start, name="alpha")

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, x: Any) -> Any:
        return ops.where(x > 0, x, x * self.alpha)
