import numpy as np
import pytest
from scipy import ndimage

import unetspec
from tests.support import TINY, blobs, noise, save, spec
from unetspec.console import QUIET
from unetspec.data.augmentation import warped
from unetspec.data.labels import IGNORED
from unetspec.data.layouts import DataSource
from unetspec.spec.training import settings_of
from unetspec.train import setup


def sampler(folder, masks, text=TINY, patch=(32, 32), **flags):
    """Each image is its own mask, so a patch shows what its labels should be."""
    for index, mask in enumerate(masks):
        save(folder / "images" / f"{index}.npy", mask.astype(np.float32))
        save(folder / "labels" / f"{index}.npy", mask)
    compiled = unetspec.loads(text)._compiled
    settings = settings_of(compiled.graph, {"normalise": "none", "validation": "0", **flags})
    return setup.make_sampler(
        setup.fit_to_data(compiled, settings, DataSource(folder), None, QUIET), patch, QUIET
    )


def islands(*shape, seed=0):
    return (ndimage.gaussian_filter(noise(*shape, seed=seed), 3) > 0).astype(np.uint8)


@pytest.mark.parametrize("shape", [(70, 50), (20, 24), (3, 40, 40)])
def test_labels_follow_the_image_through_every_augmentation(tmp_path, shape):
    batch = sampler(tmp_path, [islands(*shape, seed=s) for s in range(3)]).batch(range(120))
    labels = batch.targets["mask"]
    assert set(np.unique(labels)) <= {0, 1, IGNORED}
    known = labels != IGNORED
    agreement = [
        ((image > 0.5) == label)[k].mean()
        for image, label, k in zip(batch.images, labels, known, strict=True)
    ]
    assert min(agreement) > 0.9 and np.mean(agreement) > 0.98
    assert len(np.unique(batch.images)) > 100


def test_interpolation_invents_no_class(tmp_path):
    masks = [2 * islands(40, 40), np.ones((40, 40), np.uint8)]
    for labels in sampler(tmp_path, masks).batch(range(60)).targets["mask"]:
        assert set(np.unique(labels)) - {IGNORED} in ({1}, {0, 2}, {0}, {2})


def test_targets_are_cropped_and_resampled_to_their_outputs(tmp_path):
    rows = [
        "name: cut, op: conv, filters: 2, kernel: 9",
        "name: half, op: max_pool, kernel: 2",
        "name: copy, op: conv, from: image, filters: 1, kernel: 3",
    ]
    text = spec(*rows, more="outputs: [cut, half, copy]\ntrain: {outputs: {copy: {target: image}}}")
    images, targets = sampler(tmp_path, [islands(60, 60)], text, augment="false").batch(range(8))
    assert np.array_equal(targets["cut"], images[:, 4:-4, 4:-4])
    assert np.array_equal(targets["half"], images[:, 4:-4:2, 4:-4:2])
    assert np.array_equal(targets["copy"], images[:, 1:-1, 1:-1])


def test_a_denoiser_gets_a_noisy_input_and_a_clean_target(tmp_path):
    text = TINY + "train: {noise: 0.5, outputs: {mask: {target: image}}}"
    images, targets = sampler(tmp_path, [islands(60, 60)], text).batch(range(8))
    assert (images - targets["mask"]).std() == pytest.approx(0.5 * islands(60, 60).std(), rel=0.05)


def test_classes_that_differ_by_side_are_not_mirrored(tmp_path):
    left_and_right = blobs([0, 1, 0, 2, 0], (40, 40))
    assert sampler(tmp_path / "a", [left_and_right] * 3).augmentation.flips == (0,)
    assert sampler(
        tmp_path / "b", [left_and_right, left_and_right[:, ::-1]]
    ).augmentation.flips == (0, 1)


def test_rare_labels_are_oversampled(tmp_path):
    mask = np.zeros((400, 400), np.uint8)
    mask[300:304, 100:104] = 1
    labels = sampler(tmp_path, [mask]).batch(range(200)).targets["mask"]
    assert (labels == 1).any((1, 2, 3)).mean() == pytest.approx(0.33, abs=0.1)


def test_a_patch_depends_only_on_its_number(tmp_path):
    drawn = sampler(tmp_path, [islands(60, 60)])
    assert np.array_equal(drawn.batch(range(6)).images[1::2], drawn.batch(range(1, 6, 2)).images)


@pytest.mark.parametrize("seed", range(5))
def test_a_plane_is_warped_as_scipy_warps_it(seed):
    random = np.random.default_rng(seed)
    matrix = np.eye(2) + random.uniform(-0.3, 0.3, (2, 2))
    offset = np.array([29.5, 34]) - matrix @ [9.5, 14]
    for window, order in (
        (random.random((60, 69), np.float32), 1),
        (random.integers(9, size=(60, 69), dtype=np.uint8), 0),
    ):
        found = warped(window[..., None], matrix, (20, 29), is_labels=not order)[..., 0]
        expected = ndimage.affine_transform(window, matrix, offset, (20, 29), order=order)
        assert np.isclose(found, expected, atol=1e-5).mean() > 0.995  # a tie may go either way
