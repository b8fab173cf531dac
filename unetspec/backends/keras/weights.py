"""Where Keras keeps each weight, and how its layout differs from PyTorch's."""

from unetspec.backends.registry import KERAS
from unetspec.diagnostics import UnetspecError
from unetspec.ir.ops import Op


def layer_name(path: str) -> str:
    return path.replace(".", "-")  # on its torch backend, Keras refuses a dot


def attribute_of(op: Op, weight: str) -> str:
    attributes = KERAS.of(op).weights
    if weight not in attributes:
        raise UnetspecError(
            f"the Keras emitter of `{op.kind}` does not say, in `weights`, where `{weight}` is"
        )
    return attributes[weight]


def axes_from_torch(ndim: int) -> tuple[int, ...]:
    """One permutation serves dense, convolution and transposed kernels. Nothing is flipped."""
    return (*range(2, ndim), 1, 0) if ndim > 1 else (0,)
