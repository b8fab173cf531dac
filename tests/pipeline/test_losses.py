import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support import array_ops, noise
from unetspec.pipeline.label_values import IGNORED, Labels
from unetspec.pipeline.tasks import DataFacts, ImageTask, LabelTask

LABELS = np.random.default_rng(0).integers(0, 3, (2, 6, 7, 1)).astype(np.uint8)


@pytest.fixture(params=["numpy", "torch", "keras"])
def value(request):
    xp = array_ops(request.param)
    return lambda loss, *arrays: float(loss(xp, *map(xp.upload, arrays))[0])


def label_loss(kind, classes, exclusive=True):
    labels = Labels(values=range(classes))
    return LabelTask(labels=labels, exclusive=exclusive).loss(kind, DataFacts(1, labels, 0))


def first(array):
    return torch.tensor(array).movedim(-1, 1)


def test_cross_entropy_is_pytorchs_and_skips_ignored_pixels(value):
    labels, logits = (
        np.where(noise(2, 6, 7, 1) > 1, np.uint8(IGNORED), LABELS),
        5 * noise(2, 6, 7, 3),
    )
    expected = F.cross_entropy(first(logits), first(labels)[:, 0].long(), ignore_index=IGNORED)
    assert value(label_loss("cross_entropy", 3), logits, labels) == pytest.approx(
        float(expected), 1e-5
    )


def test_a_sigmoid_head_is_trained_on_its_logits(value):
    labels, logits = LABELS % 2, 50 * noise(2, 6, 7, 1)
    expected = F.binary_cross_entropy_with_logits(first(logits), first(labels).float())
    assert value(label_loss("cross_entropy", 2, exclusive=False), logits, labels) == pytest.approx(
        float(expected), 1e-5
    )


def test_dice_and_focal_are_monais(value):
    from monai.losses import DiceCELoss, FocalLoss

    logits, options = noise(2, 6, 7, 3), {"to_onehot_y": True}
    dice = DiceCELoss(
        include_background=False, softmax=True, batch=True, smooth_nr=1, smooth_dr=1, **options
    )
    # MONAI averages the focal loss over the classes too.
    for kind, theirs, factor in [
        ("dice_ce", dice, 1),
        ("focal", FocalLoss(use_softmax=True, **options), 3),
    ]:
        expected = factor * float(theirs(first(logits), first(LABELS)))
        assert value(label_loss(kind, 3), logits, LABELS) == pytest.approx(expected, 1e-5)


def test_half_precision_logits_are_reduced_in_float32(value):
    logits, labels = np.full((2, 256, 256, 1), 20, np.float16), np.ones((2, 256, 256, 1), np.uint8)
    assert value(label_loss("dice_ce", 2, exclusive=False), logits, labels) == pytest.approx(
        0, abs=1e-4
    )


def test_image_losses(value):
    a, b = noise(2, 5, 3), noise(2, 5, 3, seed=1)
    assert value(ImageTask().loss("l1", None), a, b) == pytest.approx(np.abs(a - b).mean(), 1e-5)
    assert value(ImageTask().loss("l2", None), a, b) == pytest.approx(np.square(a - b).mean(), 1e-5)
