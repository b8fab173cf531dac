"""The commands on small inputs; `predict` beside a plain PyTorch loop."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import interleaved, run
from benchmarks.common import unetspec as command
from benchmarks.speed import timed

FILES, SIDE = 1000, 64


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


def rounded(results):
    return ", ".join(f"{name} {seconds:.3g} s" for name, seconds in results.items())


if __name__ == "__main__":
    for part in sys.argv[1:] or ["files", "compiler"]:
        with TemporaryDirectory() as name:
            {"files": files, "compiler": compiler}[part](Path(name))
