"""Test Dice after five minutes with default settings, beside a tuned MONAI peer.

Needs UNETSPEC_DATA. Name some of the data sets, or none for all.
"""

import json
import os
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.common import run, unetspec

MINUTES, SHORTER_RUNS = 5, (1, 2.5)
SCORED_CLASSES = {"isbi2012": [0], "msd_hippocampus": [1, 2], "nuclei": [1]}


def split(name, folder):
    source = Path(os.environ["UNETSPEC_DATA"], name).resolve()
    suffix = "Tr" if name == "msd_hippocampus" else ""
    for kind in ("images", "labels"):
        for index, path in enumerate(sorted((source / (kind + suffix)).iterdir())):
            is_test = int(path.stem) >= 24 if name == "isbi2012" else index % 5 == 0
            link = folder / ("test" if is_test else "train") / kind / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def score(name, dice):
    return fmean(dice[index] for index in SCORED_CLASSES[name])


def ours(name, folder, spec, minutes, backend="torch"):
    options = ["--minutes", minutes, "--backend", backend, "--overwrite"]
    seconds = unetspec(
        "train", spec, "--data", folder / "train", "-o", folder / "model", *options
    ).seconds
    scores = json.loads(
        unetspec("evaluate", folder / "model", "--data", folder / "test", "--json").output
    )
    dice = score(name, list(scores["dice"].values()))
    print(f"{name}, {backend}, {minutes} min ({seconds:.0f} s in all): {dice:.4f}", flush=True)
    return dice


def compare(name, folder):
    split(name, folder)
    spec = "unet2d" if name == "isbi2012" else folder / "net.yaml"
    if name != "isbi2012":
        unetspec("new", "--data", folder / "train", "-o", spec)
    ours(name, folder, spec, MINUTES)
    peer = score(name, json.loads(run("-m", "benchmarks.monai_peer", name, folder, MINUTES).output))
    print(f"{name}, peer, {MINUTES} min: {peer:.4f}", flush=True)
    if name == "isbi2012":
        ours(name, folder, spec, MINUTES, "keras")
    for minutes in SHORTER_RUNS:
        if ours(name, folder, spec, minutes) >= peer:
            break


if __name__ == "__main__":
    for name in sys.argv[1:] or SCORED_CLASSES:
        with TemporaryDirectory() as folder:
            compare(name, Path(folder))
