"""The 3D convolutions that a CPU must not train in bfloat16.

oneDNN, under both PyTorch and TensorFlow, gives a corrupt kernel gradient or crashes where an axis
is shorter than the kernel, as at the bottom of a U-Net on a small patch. Every volume
counts as shallow for a kernel wider than 5, with which it has also been seen to hang.
"""

from collections.abc import Iterable


def breaks_bfloat16_gradient(
    size: Iterable[int | None], kernel: Iterable[int], dilation: Iterable[int]
) -> bool:
    return any(
        taps > 5 or (length is not None and length <= (taps - 1) * gap)
        for length, taps, gap in zip(size, kernel, dilation, strict=True)
    )
