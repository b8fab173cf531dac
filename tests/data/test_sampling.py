from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

import unetspec
from tests.support import TINY, array_ops, blobs, noise, save, spec
from unetspec.console import QUIET
from unetspec.data.batches import Batches
from unetspec.data.layouts import DataSource
from unetspec.pipeline.arrays import NUMPY
from unetspec.pipeline.label_values import IGNORED
from unetspec.spec.training import settings_of
from unetspec.train import patches, setup


class Batch(NamedTuple):
    images: np.ndarray
    targets: dict


class Patches:
    """Each image is its own mask unless one is given, so a patch shows what its labels are."""

    def __init__(self, folder, masks, text=TINY, patch=(32, 32), images=None, **flags):
        for index, mask in enumerate(masks):
            image = images[index] if images else mask.astype(np.float32)
            save(folder / "images" / f"{index}.npy", image)
            save(folder / "labels" / f"{index}.npy", mask)
        compiled = unetspec.loads(text)._compiled
        chosen = settings_of(compiled.graph, {"normalise": "none", "validation": "0", **flags})
        fitted = setup.fit_to_data(compiled, chosen, DataSource(folder), None, False, QUIET)
        self.sampler = patches.make_sampler(fitted, patch, QUIET)
        self.augmentation = self.sampler.augmentation
        self.step = patches.make_step(fitted, self.augmentation)
        self.batches = Batches(self.sampler, list(fitted.tasks.values()))

    def cut(self, host, xp=NUMPY, jitters=True):
        if not jitters:
            host["jitter"][:] = [[1], [0], [0]]
        batch = {key: xp.upload(array) for key, array in host.items()}
        images, targets = self.step.on(xp).patches(xp, batch)
        return Batch(np.asarray(images), {name: np.asarray(y) for name, y in targets.items()})

    def batch(self, numbers, **options):
        return self.cut(self.batches.streamed(numbers), **options)


def islands(*shape, seed=0):
    return (ndimage.gaussian_filter(noise(*shape, seed=seed), 3) > 0).astype(np.uint8)


@pytest.mark.parametrize("shape", [(70, 50), (20, 24), (3, 40, 40)])
def test_labels_follow_the_image_through_every_augmentation(tmp_path, shape):
    batch = Patches(tmp_path, [islands(*shape, seed=s) for s in range(3)]).batch(range(120))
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
    for labels in Patches(tmp_path, masks).batch(range(60)).targets["mask"]:
        assert set(np.unique(labels)) - {IGNORED} in ({1}, {0, 2}, {0}, {2})


def test_targets_are_cropped_and_resampled_to_their_outputs(tmp_path):
    rows = [
        "name: cut, op: conv, filters: 2, kernel: 9",
        "name: half, op: max_pool, kernel: 2",
        "name: copy, op: conv, from: image, filters: 1, kernel: 3",
    ]
    text = spec(*rows, more="outputs: [cut, half, copy]\ntrain: {outputs: {copy: {target: image}}}")
    images, targets = Patches(tmp_path, [islands(60, 60)], text, augment="false").batch(range(8))
    assert np.array_equal(targets["cut"], images[:, 4:-4, 4:-4])
    assert np.array_equal(targets["half"], images[:, 4:-4:2, 4:-4:2])
    assert np.array_equal(targets["copy"], images[:, 1:-1, 1:-1])


def test_a_denoiser_gets_a_noisy_input_and_a_clean_target(tmp_path):
    text = TINY + "train: {noise: 0.5, outputs: {mask: {target: image}}}"
    images, targets = Patches(tmp_path, [islands(60, 60)], text).batch(range(8))
    assert (images - targets["mask"]).std() == pytest.approx(0.5 * islands(60, 60).std(), rel=0.05)


def test_classes_that_differ_by_side_are_not_mirrored(tmp_path):
    left_and_right = blobs([0, 1, 0, 2, 0], (40, 40))
    assert Patches(tmp_path / "a", [left_and_right] * 3).augmentation.flips == (0,)
    assert Patches(
        tmp_path / "b", [left_and_right, left_and_right[:, ::-1]]
    ).augmentation.flips == (0, 1)


def test_rare_labels_are_oversampled(tmp_path):
    mask = np.zeros((400, 400), np.uint8)
    mask[300:304, 100:104] = 1
    labels = Patches(tmp_path, [mask]).batch(range(200)).targets["mask"]
    assert (labels == 1).any((1, 2, 3)).mean() == pytest.approx(0.33, abs=0.1)


def test_a_patch_depends_only_on_its_number(tmp_path):
    drawn = Patches(tmp_path, [islands(60, 60)])
    every, odd = (drawn.batch(numbers) for numbers in (range(6), range(1, 6, 2)))
    assert np.array_equal(every.images[1::2], odd.images)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(2, 40), st.integers(3, 12)), min_size=1, max_size=3),
    st.sampled_from(["uint8", "uint16", "int16", "float32", "float64", ">u2", "int32"]),
    st.sampled_from(["numpy", "torch", "keras"]),
    st.booleans(),
)
def test_patches_are_what_scipy_cuts_from_the_whole_image(
    tmp_path_factory, axes, dtype, framework, resident
):
    shape, patch = zip(*axes, strict=True)
    random = np.random.default_rng(shape)
    images = [random.integers(0, 250, shape).astype(dtype) for _ in range(2)]
    masks = [(np.arange(image.size) % 3).reshape(shape).astype(np.uint8) for image in images]
    text = spec("name: mask, op: conv, filters: classes, kernel: 1", shape=str([*patch, 1]))
    drawn = Patches(
        tmp_path_factory.mktemp("data"),
        masks,
        text + "params: {classes: 2}",
        patch,
        images,
        normalise="image",
    )
    host = drawn.batches.streamed(range(8))
    assert len(host["pixels"]) <= 8 * drawn.sampler.largest_window
    if resident:
        cases = list(drawn.batches.whole_cases())
        pool = {key: np.concatenate([case[key] for case in cases]) for key in cases[0]}
        host = drawn.batches.resident(range(8)) | pool
    found = drawn.cut(host, array_ops(framework), jitters=False)
    for number in range(8):
        draw = drawn.sampler.draw(number)
        offsets = np.stack(np.indices(patch), -1) - (np.array(patch) - 1) / 2
        points = offsets @ draw.matrix.T + draw.centre + [part.start for part in draw.window]
        points, image = np.moveaxis(points, -1, 0), images[draw.case].astype(float)
        image = (image - image.mean()) / (image.std() or 1)
        expected = ndimage.map_coordinates(image, points, order=1, mode="mirror")
        np.testing.assert_allclose(found.images[number, ..., 0], expected, atol=2e-4)
        labels = ndimage.map_coordinates(
            masks[draw.case], points, order=0, mode="grid-constant", cval=IGNORED
        )
        is_tie = (abs(points % 1 - 0.5) < 1e-4).any(0)
        assert ((found.targets["mask"][number, ..., 0] == labels) | is_tie).all()


def test_wide_values_keep_their_contrast(tmp_path):
    mask = islands(40, 40)
    drawn = Patches(tmp_path, [mask], images=[mask + 1e12], normalise="image", augment="false")
    images, targets = drawn.batch(range(4))
    assert np.array_equal(images > 0, targets["mask"])


def test_noise_is_white_and_new_for_each_patch(tmp_path):
    text = TINY + "train: {noise: 1, outputs: {mask: {target: image}}}"
    images, targets = Patches(tmp_path, [islands(60, 60)], text).batch(range(200))
    added = (images - targets["mask"])[..., 0]
    for axis in range(3):
        assert abs(np.corrcoef(added.ravel(), np.roll(added, 1, axis).ravel())[0, 1]) < 0.01
    assert stats.kstest(added[0].ravel() / added.std(), "norm").pvalue > 0.01
