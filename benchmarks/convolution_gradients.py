"""Looks for convolutions whose gradients PyTorch gets wrong on this CPU, or dies computing.

Each one runs in a process of its own, against float64. oneDNN chooses its kernels by the
processor, so a result holds only for that kind. The exit status is 1 if the engine's guards
miss a fault. To have glibc catch small overruns as well, set MALLOC_CHECK_=3 and
LD_PRELOAD=libc_malloc_debug.so.0.
"""

import os
import random
import signal
import sys
from argparse import ArgumentParser
from collections import Counter
from math import prod
from typing import NamedTuple

import torch
import torch.nn.functional as F

from unetspec.engines.onednn import breaks_bfloat16_gradient

TOLERANCES = {"float32": 1e-3, "bfloat16": 0.05}
SECONDS_TO_HANG = 5
WRONG, RAISED = 3, 4  # a child's exit statuses


class Geometry(NamedTuple):
    transposed: bool
    channels_last: bool
    channels: int
    filters: int
    groups: int
    size: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]

    def gradients(self, dtype):
        """The output, and the gradients of the input and the kernel."""
        torch.manual_seed(0)
        ends = (self.channels, self.filters) if self.transposed else (self.filters, self.channels)
        shapes = [(2, self.channels, *self.size), (ends[0], ends[1] // self.groups, *self.kernel)]
        rank, layout = len(self.size), torch.contiguous_format
        if self.channels_last:
            layout = {2: torch.channels_last, 3: torch.channels_last_3d}[rank]
        x, kernel = (
            torch.randn(shape).to(dtype, memory_format=layout).requires_grad_() for shape in shapes
        )
        convolve = getattr(F, f"conv_transpose{rank}d" if self.transposed else f"conv{rank}d")
        y = convolve(
            x,
            kernel,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
        )
        return [y, *torch.autograd.grad(y, [x, kernel], torch.randn(y.shape).to(y))]

    def output_size(self):
        axes = zip(self.size, self.kernel, self.stride, self.dilation, self.padding, strict=True)
        if self.transposed:
            return [(n - 1) * s + d * (k - 1) + 1 - 2 * p for n, k, s, d, p in axes]
        return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, d, p in axes]

    def is_guarded(self, precision):
        if max(self.kernel) == 1 and max(self.stride) > 1:
            return True
        if precision == "bfloat16" and len(self.size) == 3:
            return breaks_bfloat16_gradient(self.size, self.kernel, self.dilation)
        return False


def draw(seed, rank, kernels):
    pick = random.Random(seed).choice

    def axes(*values):
        return pick([(pick(values),) * rank, tuple(pick(values) for _ in range(rank))])

    while True:
        groups, kernel = pick([1, 1, 1, 2]), axes(*kernels)
        dilation = axes(1, 1, 1, 2, 3)
        same = tuple(d * (k - 1) // 2 for k, d in zip(kernel, dilation, strict=True))
        geometry = Geometry(
            transposed=pick([False, True]),
            channels_last=pick([True, True, False]),
            channels=groups * pick([1, 2, 3, 8, 16, 20]),
            filters=groups * pick([1, 2, 3, 8, 16, 20]),
            groups=groups,
            size=axes(1, 2, 3, 4, 6, 8, 12, 13),
            kernel=kernel,
            stride=axes(1, 1, 2, 2, 3),
            dilation=dilation,
            padding=pick([(0,) * rank, same, axes(0, 1, 2)]),
        )
        output = geometry.output_size()
        if min(output) > 0 and prod(output) * prod(kernel) < 100_000:
            return geometry


def check(geometry, precision, threads):
    signal.alarm(SECONDS_TO_HANG)
    torch.set_num_threads(threads)
    truths = geometry.gradients(torch.float64)
    for truth, found in zip(truths, geometry.gradients(getattr(torch, precision)), strict=True):
        if not (truth - found).abs().max() <= TOLERANCES[precision] * max(truth.abs().max(), 1):
            return WRONG
    return 0


def outcome(geometry, precision, threads):
    child = os.fork()
    if child == 0:
        status = RAISED
        try:
            status = check(geometry, precision, threads)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    words = {0: "right", WRONG: "wrong", RAISED: "raised", -signal.SIGALRM: "hung"}
    return words.get(status, "crashed")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--rank", type=int, choices=[2, 3], default=3)
    parser.add_argument("--kernels", type=int, nargs="+", default=[1, 1, 2, 3, 3, 4, 5, 7])
    options = parser.parse_args()
    print("oneDNN runs bfloat16 here:", torch.ops.mkldnn._is_mkldnn_bf16_supported())
    # A first backward pass imports much, which every child would otherwise do again.
    x = torch.ones(1, requires_grad=True)
    torch.autograd.grad(2 * x, x, torch.ones(1))
    torch.manual_seed(0)
    counts, missed = Counter(), 0
    for seed in range(options.draws):
        geometry = draw(seed, options.rank, options.kernels)
        for precision in TOLERANCES:
            for threads in (1, 2):
                word = outcome(geometry, precision, threads)
                counts[precision, word] += 1
                if word != "right":
                    guarded = geometry.is_guarded(precision)
                    missed += not guarded
                    print(word, precision, f"{threads=} {guarded=}", geometry, flush=True)
    print(dict(counts))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
