"""Test Dice after five minutes with default settings, beside a tuned MONAI peer.

Needs UNETSPEC_DATA. Name some of the data sets, or none for all.
"""

import json
import os
from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.common import run, unetspec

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
    steps = len((folder / "model/history.csv").read_text().splitlines()) - 1
    run_text = f"{minutes} min, {steps} steps, {seconds:.0f} s in all"
    print(f"{name}, {backend} ({run_text}): {dice:.4f}", flush=True)


def compare(name, folder, given):
    split(name, folder)
    spec = "unet2d" if name == "isbi2012" else folder / "net.yaml"
    if name != "isbi2012":
        unetspec("new", "--data", folder / "train", "-o", spec)
    ours(name, folder, spec, given.minutes, given.backend)
    if given.no_peer:
        return
    dice = json.loads(run("-m", "benchmarks.monai_peer", name, folder, given.minutes).output)
    print(f"{name}, peer, {given.minutes} min: {score(name, dice):.4f}", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCORED_CLASSES))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--backend", default="torch")
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    for name in given.names:
        with TemporaryDirectory() as folder:
            compare(name, Path(folder), given)
