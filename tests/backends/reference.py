"""Each op by its definition, in NumPy and loops. Arrays are one channels-last sample."""

import itertools
import math

import numpy as np


def same(n, extent, stride):
    total = max((math.ceil(n / stride) - 1) * stride + extent - n, 0)
    return total // 2, total - total // 2


def sides(padding, n, extent, stride):
    named = {"valid": (0, 0), "same": same(n, extent, stride)}
    return named[padding] if isinstance(padding, str) else padding


def conv(x, weight, bias, stride, dilation, padding, groups):
    kernel = weight.shape[2:]
    extents = [(k - 1) * dilation + 1 for k in kernel]
    x = np.pad(
        x, [*(sides(padding, n, e, stride) for n, e in zip(x.shape, extents, strict=False)), (0, 0)]
    )
    size = [(n - e) // stride + 1 for n, e in zip(x.shape, extents, strict=False)]
    y = np.zeros((*size, len(weight))) + bias
    for position, tap in itertools.product(np.ndindex(*size), np.ndindex(*kernel)):
        values = x[tuple(np.array(position) * stride + np.array(tap) * dilation)].reshape(
            groups, -1
        )
        y[position] += (weight[:, :, *tap] * values.repeat(len(weight) // groups, 0)).sum(1)
    return y


def conv_transpose(x, weight, bias, stride, dilation, padding, extra):
    kernel = weight.shape[2:]
    y = np.zeros(
        (
            *(n * stride + 4 * k * dilation for n, k in zip(x.shape, kernel, strict=False)),
            weight.shape[1],
        )
    )
    for position, tap in itertools.product(np.ndindex(*x.shape[:-1]), np.ndindex(*kernel)):
        y[tuple(np.array(position) * stride + np.array(tap) * dilation)] += (
            x[position] @ weight[:, :, *tap]
        )
    kept = []
    for n, k in zip(x.shape, kernel, strict=False):
        extent = (k - 1) * dilation + 1
        if padding == "same":
            kept.append(slice(start := max(extent - stride, 0) // 2, start + n * stride))
        elif padding == "valid":
            kept.append(slice((n - 1) * stride + max(extent, stride)))
        else:
            kept.append(slice(padding[0], (n - 1) * stride + extent - padding[1] + extra))
    return y[tuple(kept)] + bias


def windows(n, kernel, stride, padding, ceil):
    """Each window's real pixels, and how many values an average divides by."""
    before, after = sides(padding, n, kernel, stride)
    count = (math.ceil if ceil else math.floor)((n + before + after - kernel) / stride) + 1
    for start in range(-before, min(count * stride - before, n), stride):
        real = range(max(start, 0), min(start + kernel, n))
        yield real, len(real) if padding == "same" else min(start + kernel, n + after) - start


def pool(x, kind, *geometry):
    for axis, n in enumerate(x.shape[:-1]):
        parts = [(x.take(real, axis), count) for real, count in windows(n, *geometry)]
        x = np.stack(
            [v.max(axis) if kind == "max_pool" else v.sum(axis) / c for v, c in parts], axis
        )
    return x


def unpool(values, source, *geometry):
    y = np.zeros_like(source)
    per_axis = [[real for real, _ in windows(n, *geometry)] for n in source.shape[:-1]]
    for *position, channel in np.ndindex(values.shape):
        pixels = itertools.product(*(axis[i] for axis, i in zip(per_axis, position, strict=True)))
        y[*max(pixels, key=lambda pixel: source[*pixel, channel]), channel] = values[
            *position, channel
        ]
    return y


def resample(x, size, mode, corners):
    for axis, m in enumerate(size):
        n = x.shape[axis]
        if mode == "nearest":
            x = x.take([(2 * i + 1) * n // (2 * m) for i in range(m)], axis)
        else:
            at = np.linspace(0, n - 1, m) if corners else (np.arange(m) + 0.5) * n / m - 0.5
            x = np.apply_along_axis(lambda row, at=at: np.interp(at, range(len(row)), row), axis, x)
    return x


def normalise(x, groups, epsilon, per_position=False):
    shaped = x.reshape(-1, groups, x.shape[-1] // groups)
    axes = (2,) if per_position else (0, 2)
    mean, variance = shaped.mean(axes, keepdims=True), shaped.var(axes, keepdims=True)
    return ((shaped - mean) / np.sqrt(variance + epsilon)).reshape(x.shape)


def pixel_shuffle(x, factor):
    cells = factor ** (x.ndim - 1)
    y = np.zeros((*(n * factor for n in x.shape[:-1]), x.shape[-1] // cells))
    for index, offset in enumerate(np.ndindex(*[factor] * (x.ndim - 1))):
        y[tuple(slice(o, None, factor) for o in offset)] = x[..., index::cells]
    return y


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "softmax": softmax,
    "log_softmax": lambda x: np.log(softmax(x)),
}
