from math import prod

import numpy as np
import pytest
import torch

import unetspec
from tests.prediction import exactness
from tests.prediction.exactness import in_blocks, job_on
from tests.support import ROOT, TINY, noise, spec, stored_model
from unetspec.data.image import extent
from unetspec.pipeline.intensity import Intensity
from unetspec.predict.planner import Budget
from unetspec.store.record import Training
from unetspec.verify import difference


def bundled(folder, name):
    text = (ROOT / "specs" / f"{name}.yaml").read_text("utf-8")
    return stored_model(
        folder, text, width=2, channels=1, classes=2 if "3d" in name or "2015" in name else 1
    )


def standardised(array):
    return torch.tensor((array - array.mean()) / array.std())[None, None]


def test_tiles_equal_one_pass_on_random_specs(tmp_path):
    assert sum(exactness.compare(seed, tmp_path / str(seed)) for seed in range(150)) > 50


def test_tiles_equal_the_plain_model_on_the_whole_image(tmp_path, backend):
    model = bundled(tmp_path, "unet2d")
    image = (
        noise(320, 400) * (np.arange(400) > 200) * 50 + 7
    )  # half empty, as per-tile statistics would betray
    image = image.astype(np.float32)
    expected = model.build("torch")(standardised(image))[0, 0].detach().numpy()
    job = job_on(model, image, probabilities=True, backend=backend)
    assert difference(expected, in_blocks(job, (160, 112))[..., 0]) < 1e-4


def test_a_crop_at_the_end_only_shortens_what_a_tile_gets_right(tmp_path):
    job = job_on(
        stored_model(tmp_path, spec("op: crop, amount: [[0, 1]]", shape="[9, 1]"), None), noise(30)
    )
    assert np.array_equal(in_blocks(job, [30]), in_blocks(job, [7]))


def test_a_valid_convolution_gives_a_result_aligned_with_its_input(tmp_path):
    model = stored_model(tmp_path, spec("op: conv, filters: 1, kernel: 9"), values=None)
    image = noise(64, 64)
    expected = model.build("torch")(
        torch.nn.functional.pad(standardised(image), [4] * 4, "reflect")
    )
    assert (
        difference(
            expected[0, 0].detach().numpy(), in_blocks(job_on(model, image), (24, 24))[..., 0]
        )
        < 1e-5
    )


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("unet3d", [(1, 1, 1), (5, 9, 2)]),
        ("dual_decoder", [(1, 1), (256, 44)]),
        ("unet2015", [(1, 7), (33, 20)]),
    ],
)
def test_any_size_comes_back_at_its_size(tmp_path, name, shapes):
    model = bundled(tmp_path, name)
    for shape in shapes:
        result = model.predict(noise(*shape))
        assert result.shape == shape and set(np.unique(result)) <= {0, 255}


def test_a_stack_gives_what_its_slices_give_one_by_one(tmp_path):
    model = stored_model(tmp_path, TINY, None)
    stack = noise(2, 3, 12, 14) * np.arange(1, 7).reshape(2, 3, 1, 1)
    expected = np.array([[model.predict(plane) for plane in volume] for volume in stack])
    assert difference(expected, model.predict(stack)) < 1e-5
    assert difference(expected, in_blocks(job_on(model, stack), (1, 2, 12, 6))) < 1e-5


def test_a_model_that_was_trained_on_stacks_normalises_them_whole(tmp_path):
    intensity = Intensity(normalise="image", whole_stacks=True)
    model, volume = stored_model(tmp_path, TINY, intensity=intensity), noise(5, 12, 14)
    expected = model.build("torch")(standardised(volume)[0].transpose(0, 1)).movedim(1, -1)
    assert difference(expected.detach().numpy(), model.predict(volume, probabilities=True)) < 1e-5


def test_a_colour_array_is_not_taken_for_a_stack_of_slivers(tmp_path):
    with pytest.raises(unetspec.UnetspecError, match="3 channels, but the network takes 1"):
        stored_model(tmp_path, TINY).predict(noise(20, 30, 3))


def test_flip_averaging_is_exact_in_tiles_too(tmp_path):
    model, image = stored_model(tmp_path, TINY, values=None), noise(41, 37)
    flips = [(), (0,), (1,), (0, 1)]
    expected = np.mean([np.flip(model.predict(np.flip(image, axes)), axes) for axes in flips], 0)
    assert difference(expected, in_blocks(job_on(model, image, flips=True), (16, 20))) < 1e-5


def blending_model(folder, text=TINY):
    training = Training(backend="torch", patch=(16, 16), batch=1, flips=(), flags={})
    return stored_model(
        folder,
        text,
        None,
        {"training": training},
        **({"norm": "instance_norm", "head": "none"} if text == TINY else {}),
    )


def test_instance_norm_is_blended_and_never_silently(tmp_path):
    model, image = blending_model(tmp_path), noise(40, 56)
    with pytest.warns(UserWarning, match="`top.norm` sees the whole image"):
        result = model.predict(image)[..., 0]
    logits = stored_model(tmp_path / "bare", TINY, None, norm="instance_norm", head="none").build(
        "torch"
    )
    gaussian = np.exp(-0.5 * ((np.arange(16) - 7.5) / 2) ** 2)
    total, weight = np.zeros((2, 40, 56))
    for y, x in np.ndindex(4, 6):
        window = np.s_[8 * y : 8 * y + 16, 8 * x : 8 * x + 16]
        total[window] += (
            np.outer(gaussian, gaussian)
            * logits(standardised(image)[..., *window])[0, 0].detach().numpy()
        )
        weight[window] += np.outer(gaussian, gaussian)
    assert difference(total / weight, result) < 1e-4
    assert difference(result, in_blocks(job_on(model, image), (13, 24))[..., 0]) < 1e-5
    assert (
        difference(
            logits(standardised(image))[0, 0].detach().numpy(),
            model.predict(image, tiling="exact")[..., 0],
        )
        < 1e-5
    )


def test_blending_places_a_valid_convolutions_windows(tmp_path):
    model, image = blending_model(tmp_path, spec("op: conv, filters: 1, kernel: 9")), noise(37, 29)
    with pytest.warns(UserWarning, match="asked for"):
        assert difference(model.predict(image), model.predict(image, tiling="blend")) < 1e-5


def test_the_planner_takes_the_least_work_inside_the_budget(tmp_path):
    planner = bundled(tmp_path, "unet2d")._predictor({}).planner
    plans = [
        planner.plan((3000, 5000), Budget(budget, None, 0))
        for budget in (3 * 10**7, 3 * 10**8, 10**11)
    ]
    assert plans[0].memory <= 3 * 10**7 < plans[1].memory <= 3 * 10**8
    assert plans[0].work > plans[1].work >= plans[2].work < 1.3 * 3008 * 5008
    assert plans[2].memory < 10**9  # new pages cost more than this thin network's halo
    reads = [prod(extent(plans[0].reach(block))) for block in plans[0].blocks()]
    assert reads[0] == max(reads) > min(reads) and len(reads) == plans[0].count
    assert planner.plan((3000, 5000), Budget(10**11, 10**11, 0)).count == 1  # on a GPU
    assert planner.plan((16, 10**6), Budget(3 * 10**7, None, 0)).block[0] == 16
    with pytest.raises(unetspec.UnetspecError, match=r"smallest exact tile.*blending.*--tiling"):
        planner.plan((3000, 5000), Budget(10**6, None, 0))


def test_tiles_shrink_after_running_out_of_memory(tmp_path, monkeypatch):
    model, image = stored_model(tmp_path, TINY, None), noise(200, 150)
    expected, engine, sizes = model.predict(image), model._predictor({}).engine, []
    run = engine.forward

    def cramped(tiles):
        sizes.append(tiles.size)
        if tiles.size > 6000:
            raise MemoryError
        return run(tiles)

    monkeypatch.setattr(engine, "forward", cramped)
    assert difference(expected, model.predict(image)) < 1e-5
    assert sum(size > 6000 for size in sizes) <= 4
