"""The memory figures of `check`, beside the growth of a process that runs the generated model."""

import sys
from pathlib import Path

from benchmarks.common import run

CASES = {
    "unet2d": ("400x400", 8), "unet3d": ("108x108x108", 1), "dual_decoder": ("299x299", 8),
    "unet2015": ("284x284", 4), "vnet": ("64x64x32", 2), "attention_unet3d": ("64x64x64", 2),
    "unetpp": ("192x192", 4), "unet3plus": ("128x128", 2), "resunet": ("224x224", 2),
    "segnet": ("180x240", 4), "pix2pix": ("256x256", 8), "nnunet3d": ("20x128x128", 2),
    "basic_unet3d": ("64x64x64", 2), "wave_unet": ("65536", 8), "vgg16": ("224x224", 4),
    "resnet18": ("224x224", 32),
}  # fmt: skip


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def measure(name, mode):
    import ctypes

    import torch

    import unetspec

    # Freed tensors go straight back to the system, as they do from a GPU's point of view.
    ctypes.CDLL(None).mallopt(-3, 2**16)

    def work(network, size, batch):
        report, model = network.check(size, batch=batch), network.build().train(mode == "training")
        *sizes, channels = next(iter(report.inputs.values()))
        x, optimiser = torch.randn(batch, channels, *sizes), torch.optim.Adam(model.parameters())
        Path("/proc/self/clear_refs").write_text("5")  # the peak counts from here
        for _ in range(1 + model.training):
            optimiser.zero_grad()
            with torch.set_grad_enabled(model.training):
                result = model(x)
            if model.training:
                sum(
                    y.square().mean()
                    for y in (result.values() if isinstance(result, dict) else [result])
                ).backward()
                optimiser.step()
        return getattr(report.memory, mode)

    work(unetspec.load("unet2d", width=4), 32, 2)  # loads the framework's own code and buffers
    before = resident("VmRSS")
    estimate = work(unetspec.load(name), *CASES[name])
    print(estimate, resident("VmHWM") - before)


def main():
    for name, (size, batch) in CASES.items():
        line = f"{name} {batch}×{size}:"
        for mode in ("inference", "training"):
            estimate, measured = map(int, run("-m", "benchmarks.memory", name, mode).output.split())
            line += f" {mode} {estimate / 1e6:.0f} MB ({estimate / measured - 1:+.0%})"
        print(line, flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
