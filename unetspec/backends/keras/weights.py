"""Where Keras keeps each weight, and how its layout differs from PyTorch's."""

from unetspec.ir.ops import Linear, Op, Prelu

_NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}


def layer_name(path: str) -> str:
    return path.replace(".", "-")  # on its torch backend, Keras refuses a dot


def attribute_of(op: Op, weight: str) -> str:
    if isinstance(op, Linear):
        return "kernel" if weight == "weight" else weight
    return "alpha" if isinstance(op, Prelu) else _NORM_NAMES[weight]


def axes_from_torch(ndim: int) -> tuple[int, ...]:
    """One permutation serves dense, convolution and transposed kernels. Nothing is flipped."""
    return (*range(2, ndim), 1, 0) if ndim > 1 else (0,)
