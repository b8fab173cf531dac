"""The tuned peer for accuracy: MONAI's parts in a hand-written loop. Prints its test Dice."""

import json
import sys
import time
from math import cos, pi
from pathlib import Path

import nibabel
import numpy as np
import torch
from monai import inferers, losses, metrics, transforms
from monai.data import set_track_meta
from monai.networks import nets, one_hot
from PIL import Image

from generated.torch.unet2d import build_model
from unetspec.hardware import cpu_precision


def load(folder):
    for path in sorted((folder / "images").iterdir()):
        files = path, folder / "labels" / path.name
        if path.suffix == ".png":
            image, label = (np.atleast_3d(Image.open(file))[..., :3] for file in files)
            label = label[..., :1] > 0
        else:
            image, label = (nibabel.load(file).get_fdata()[..., None] for file in files)
        image = (image - image.mean()) / image.std()
        yield {
            key: torch.tensor(x).movedim(-1, 0).float()
            for key, x in (("image", image), ("label", label))
        }


def dynunet(rank, channels, classes):
    strides = [1, 2, 2, 2]
    return nets.DynUNet(rank, channels, classes, [3] * 4, strides, strides[1:], [16, 32, 64, 128])


def unet2d():
    """The same network as ours, returning two logits."""
    model, logits = build_model(classes=2), []
    model.mask.register_forward_hook(lambda module, inputs, output: logits.append(output))
    model.register_forward_hook(lambda module, inputs, output: logits.pop())
    return model


def main(name, folder, minutes):
    torch.manual_seed(0)
    model, patch, batch, classes = {
        "isbi2012": lambda: (unet2d(), (192, 192), 4, 2),
        "msd_hippocampus": lambda: (dynunet(3, 1, 3), (32, 48, 32), 2, 3),
        "nuclei": lambda: (dynunet(2, 3, 2), (128, 128), 4, 2),
    }[name]()
    layout, keys = (
        torch.channels_last_3d if len(patch) == 3 else torch.channels_last,
        ["image", "label"],
    )
    flips = [transforms.RandFlipd(keys, 0.5, axis) for axis in (0, 1)] + [
        transforms.RandRotate90d(keys, 0.5)
    ]
    augment = transforms.Compose(
        [
            transforms.SpatialPadd(keys, patch),
            transforms.RandSpatialCropd(keys, patch),
            *(flips if len(patch) == 2 else []),
            transforms.RandScaleIntensityd("image", 0.15, 0.3),
            transforms.RandShiftIntensityd("image", 0.1, prob=0.3),
        ]
    )
    set_track_meta(False)
    cases, random = list(load(Path(folder, "train"))), np.random.default_rng(0)
    model.to(memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    loss = losses.DiceCELoss(to_onehot_y=True, softmax=True, batch=True)

    def logits(x):
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_precision() == "bfloat16"):
            return model(x.contiguous(memory_format=layout)).float()

    start = time.perf_counter()
    while (done := (time.perf_counter() - start) / 60 / float(minutes)) < 1:
        optimiser.param_groups[0]["lr"] = 3e-3 * min(done / 0.03 + 0.01, (1 + cos(pi * done)) / 2)
        samples = [augment(cases[index]) for index in random.integers(len(cases), size=batch)]
        x, y = (torch.stack([sample[key] for sample in samples]) for key in keys)
        optimiser.zero_grad()
        loss(logits(x), y).backward()
        optimiser.step()

    model.eval()
    dice = metrics.DiceMetric(reduction="mean_batch")
    with torch.no_grad():
        for case in load(Path(folder, "test")):
            scores = inferers.sliding_window_inference(
                case["image"][None], patch, 4, logits, 0.5, "gaussian"
            )
            dice(
                one_hot(scores.argmax(1, keepdim=True), classes),
                one_hot(case["label"][None], classes),
            )
    print(json.dumps(dice.aggregate().tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
