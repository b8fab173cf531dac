"""oneDNN's float32 convolution beside Winograd's, in milliseconds for output/kernel gradient.

The costs in engines/torch/cpu_convolution.py are fitted to this, and `chosen` is what they pick.
"""

from functools import partial

import torch

from benchmarks.speed import timed
from unetspec.engines.torch import winograd
from unetspec.engines.torch.cpu_convolution import Window, choose_tiles
from unetspec.hardware import reusing_memory

# The input's shape, and the kernel's size. There are as many filters as channels.
LAYERS = [
    *(((4, 16 * 2**level, 400 >> level, 400 >> level), 3) for level in range(5)),
    ((2, 512, 12, 12), 3),
    ((2, 32, 32, 32, 32), 3),
    ((2, 64, 24, 24, 24), 3),
    ((2, 256, 8, 8, 8), 3),
    ((2, 32, 16, 16, 16), 5),
]


def milliseconds(*functions):
    return "/".join(f"{1000 * min(timed(own) for _ in range(4)):.0f}" for own in functions)


def compare(shape, length):
    rank, channels = len(shape) - 2, shape[1]
    taps, padding = (length,) * rank, (length // 2,) * rank
    x = torch.randn(shape[0], *shape[2:], channels).movedim(-1, 1)
    weight = torch.randn(channels, *taps, channels).movedim(-1, 1)
    window = Window((1,) * rank, padding, None).arguments()
    only_kernel = [False, True, False]
    direct = milliseconds(
        partial(torch.convolution, x, weight, None, *window),
        partial(torch.ops.aten.convolution_backward, x, x, weight, None, *window, only_kernel),
    )
    cells = [f"{shape}, kernel {length}: direct {direct}"]
    for outputs in range(2, 10 - length, 2):
        tile = (outputs,) * rank
        found = milliseconds(
            partial(winograd.convolve, x, weight, None, padding, tile),
            partial(winograd.kernel_gradient, x, x, taps, padding, tile),
        )
        cells.append(f"tiles of {outputs}: {found}")
    chosen = choose_tiles(shape, weight.shape, padding, True)
    print(*cells, f"chosen {chosen.output}/{chosen.kernel_gradient}", sep="; ", flush=True)


if __name__ == "__main__":
    with reusing_memory():
        for layer in LAYERS:
            compare(*layer)
