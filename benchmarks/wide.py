"""Every command on the other bundled networks and on small inputs, beside a plain PyTorch loop."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import interleaved, run
from benchmarks.common import unetspec as command
from benchmarks.speed import timed

FILES, SIDE = 1000, 64
# Small sizes that each network takes.
SIZES = {
    "attention_unet3d": "48x48x48", "basic_unet3d": "48x48x48", "dual_decoder": "171x171",
    "nnunet3d": "16x64x64", "pix2pix": "256x256", "resunet": "96x96", "segnet": "96x96",
    "unet2015": "252x252", "unet3d": "100x100x100", "unet3plus": "64x64", "unetpp": "96x96",
    "vnet": "32x32x32", "wave_unet": "16384",
}  # fmt: skip


def plain_folder(source, target):
    import numpy as np
    import torch
    from PIL import Image

    from benchmarks.peers import Unet2d

    model = Unet2d().eval()
    Path(target).mkdir(exist_ok=True)
    for path in sorted(Path(source).iterdir()):
        x = torch.tensor(np.array(Image.open(path))).float()
        with torch.inference_mode():
            mask = model(((x - x.mean()) / x.std())[None, None])[0, 0] > 0
        Image.fromarray(mask.byte().numpy() * 255).save(Path(target, path.name))


def files(folder):
    import numpy as np
    from PIL import Image

    run("-m", "benchmarks.inputs", "model", folder / "model", "unet2d", 16)
    random = np.random.default_rng(0)
    for count in (1, FILES):
        (source := folder / str(count)).mkdir()
        for index in range(count):
            Image.fromarray(random.integers(0, 256, (SIDE, SIDE), np.uint8)).save(
                source / f"{index}.png"
            )
        code = "from benchmarks.wide import *; plain_folder(*sys.argv[1:])"
        ours = ["predict", folder / "model", source, "-o", folder / "ours", "--overwrite"]
        contenders = {
            "unetspec": lambda ours=ours: command(*ours).seconds,
            "unetspec on torch": lambda ours=ours: command(*ours, "--backend", "torch").seconds,
            "plain PyTorch": lambda source=source, code=code: (
                run("-c", code, source, folder / "peer").seconds
            ),
        }
        print(
            f"{count} PNG of {SIDE}², whole process:",
            rounded(interleaved(contenders, 3)),
            flush=True,
        )


def compiler(folder):
    import unetspec

    for name in ("unet2d", "attention_unet3d", "unetpp"):
        command("table", name, "-o", folder / "table.md")
        lines = {
            "check": [name],
            "generate": [name],
            "table": [name],
            "import": [folder / "table.md"],
            "draw": [name, "-o", folder / "a.svg"],
        }
        whole = interleaved(
            {own: lambda a=(own, *rest): command(*a).seconds for own, rest in lines.items()}, 3
        )
        calls = {
            "check": lambda name=name: unetspec.load(name).check(),
            "generate": lambda name=name: unetspec.load(name).generate(),
            "table": lambda name=name: unetspec.load(name).table(),
            "import": lambda: unetspec.import_file(folder / "table.md"),
            "draw": lambda name=name: unetspec.load(name).draw(folder / "a.svg"),
        }
        inside = interleaved({own: partial(timed, call) for own, call in calls.items()}, 3)
        print(f"{name}, commands: {rounded(whole)}; from Python: {rounded(inside)}", flush=True)


def one_network(name, folder):
    """A training step of two patches, and one prediction. The peer runs the generated code."""
    import numpy as np
    import torch

    import unetspec

    random, size = np.random.default_rng(0), tuple(map(int, SIZES[name].split("x")))
    for kind, high in (("images", 256), ("labels", 2)):
        Path(folder, kind).mkdir(exist_ok=True)
        np.save(Path(folder, kind, "a.npy"), random.integers(0, high, size, np.uint8))
    network = unetspec.load(name, channels=1, **({"out_channels": 1} if name == "pix2pix" else {}))
    if name == "wave_unet":
        network = unetspec.loads(
            network.text
            + "train: {outputs: {accompaniment: {target: image}, vocals: {target: image}}}"
        )
    options = {
        "steps": 6,
        "batch": 2,
        "patch": size,
        "validation": 0,
        "overwrite": True,
        "quiet": True,
    }
    model = network.train(folder, Path(folder, "model"), backend="torch", **options)
    seconds = np.loadtxt(Path(folder, "model/history.csv"), delimiter=",", skiprows=1, usecols=1)
    plain, x = (
        model.build("torch").train().to(memory_format=torch.contiguous_format),
        torch.randn(2, 1, *size),
    )
    optimiser = torch.optim.AdamW(plain.parameters())

    def step():
        optimiser.zero_grad()
        result = plain(x)
        sum(
            y.mean() for y in (result.values() if isinstance(result, dict) else [result])
        ).backward()
        optimiser.step()

    steps = {
        "ours": float(np.median(np.diff(seconds)[1:])),
        "plain": min(timed(step) for _ in range(2)),
    }
    with torch.inference_mode():
        image = np.zeros(
            plain.eval()(x[:1]).shape[2:] if name in ("unet2015", "unet3d") else size, np.uint8
        )
        runs = {
            "ours": partial(timed, lambda: model.predict(image)),
            "plain": partial(timed, lambda: plain(x[:1])),
        }
        print(f"{name}: step {rounded(steps)}; prediction {rounded(interleaved(runs, 3))}")


def networks(folder):
    for name in SIZES:
        code = "from benchmarks.wide import *; one_network(*sys.argv[1:])"
        print(run("-c", code, name, folder).output, end="", flush=True)


def rounded(results):
    return ", ".join(f"{name} {seconds:.3g} s" for name, seconds in results.items())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["files", "compiler", "networks"]:
        with TemporaryDirectory() as name:
            {"files": files, "compiler": compiler, "networks": networks}[part](Path(name))
