import json

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import noise
from unetspec.data.axes import arrange
from unetspec.data.formats import BadFile, open_stored
from unetspec.data.statistics import statistics, with_channels
from unetspec.data.stored import held, write_rows
from unetspec.pipeline.arrays import NUMPY
from unetspec.pipeline.intensity import IDENTITY
from unetspec.predict.reading import read_tiles


def pixels(path, rank=2, **hints):
    image = arrange([open_stored(path)], rank, **hints)
    return image.read(image.everything)


def test_the_sample_files_read_right(data):
    for name, facts in json.loads((data / "formats" / "expected.json").read_text()).items():
        path = data / "formats" / name
        stored = open_stored(path)
        values = stored.read((slice(None),) * len(stored.shape))
        if "bits" in facts and name.startswith("png"):
            assert pixels(path).shape[:2] == (facts["height"], facts["width"]), name
            assert values.dtype.itemsize == (2 if facts["bits"] == 16 else 1), name
            assert (stored.palette is not None) == (facts["colour"] == "palette"), name
            if facts["bits"] < 16:
                shown = pixels(path)[
                    ..., : 3 if facts["colour"] in ("rgb", "rgba", "palette") else 1
                ]
                assert (shown == np.asarray(Image.open(path).convert("RGBA"))[..., :3]).all(), name
        elif name.startswith("jpeg"):
            upright = pixels(data / "formats" / "jpeg" / "Portrait_1.jpg")
            assert np.abs(values.astype(int) - upright).mean() < 6, name
        elif name.startswith("tiff"):
            axes, shape, dtype = facts["series"][0]
            assert (list(values.shape), values.dtype) == (shape, dtype), name
            assert pixels(path).shape[-3:-1] == tuple(shape[axes.index(a)] for a in "YX"), name
        else:
            assert list(values.shape) == facts["shape"], name
            assert (np.nanmin(values), np.nanmax(values)) == pytest.approx(
                (facts["min"], facts["max"])
            ), name


def test_sixteen_bit_colour_keeps_its_low_byte(tmp_path):
    import imagecodecs

    values = np.random.default_rng(0).integers(0, 2**16, (5, 6, 3), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    assert np.array_equal(pixels(tmp_path / "a.png"), values)


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {
            "imagej": True,
            "resolution": (4, 2),
            "metadata": {"axes": "ZCYX", "spacing": 3, "unit": "um"},
            "byteorder": ">",
        },
        {
            "ome": True,
            "tile": (16, 16),
            "compression": "zlib",
            "metadata": {
                "axes": "ZCYX",
                "PhysicalSizeX": 0.25,
                "PhysicalSizeY": 0.5,
                "PhysicalSizeZ": 3,
            },
        },
    ],
)
def test_tiff_axes_and_voxel_size(tmp_path, monkeypatch, options, lazily):
    monkeypatch.setattr("unetspec.data.formats.tiff.READ_WHOLE_BELOW", 0 if lazily else 2**30)
    values = noise(5, 2, 20, 33)
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    image = arrange([open_stored(tmp_path / "a.tif")], 3)
    assert image.spacing == (3, 0.5, 0.25) and image.stored.in_memory != lazily
    assert np.array_equal(
        image.read((slice(1, 3), slice(4, 19), slice(0, 20))),
        np.moveaxis(values, 1, -1)[1:3, 4:19, :20],
    )


def test_unnamed_axes_follow_the_labels_or_the_network(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(values := noise(3, 8, 9)))
    assert np.array_equal(pixels(tmp_path / "a.npy", spatial=(8, 9)), np.moveaxis(values, 0, -1))
    assert pixels(tmp_path / "a.npy", channels=3).shape == (8, 9, 3)
    assert pixels(tmp_path / "a.npy", spatial=(3, 8, 9)).shape == (3, 8, 9, 1)
    assert pixels(tmp_path / "a.npy", channels=1).shape == (3, 8, 9, 1)


def test_containers_with_several_arrays_ask_which(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file["inner/label"] = noise(4, 5), np.ones((4, 5))
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group["raw"], group["label"] = noise(4, 5), np.ones((4, 5))
    for name in ("a.h5", "a.zarr"):
        with pytest.raises(BadFile, match="name one"):
            open_stored(tmp_path / name)
        assert np.array_equal(pixels(tmp_path / name / "raw")[..., 0], noise(4, 5))


def test_a_volume_is_turned_to_the_training_orientation_and_back(tmp_path):
    ras = nibabel.Nifti1Image(noise(4, 5, 6), np.diag([1.0, 2, 3, 1]))
    nibabel.save(ras.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "a.nii.gz")
    image = arrange([open_stored(tmp_path / "a.nii.gz")], 3, "RAS")
    assert image.spacing == (1, 2, 3)
    assert np.array_equal(image.read(image.everything)[..., 0], noise(4, 5, 6))
    part = (slice(1, 3), slice(0, 2), slice(2, 6))
    where, block = image.to_stored(part, image.read(part))
    assert np.array_equal(block[..., 0], nibabel.load(tmp_path / "a.nii.gz").get_fdata()[where])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nii.gz", "a.h5", "a.npy", "a.jpg", "a.txt"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not an image")
    with pytest.raises(BadFile, match=name):
        open_stored(tmp_path / name)


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(BadFile):
        open_stored(tmp_path / "a.npy")


def test_streamed_statistics_are_the_whole_images(monkeypatch, tmp_path):
    monkeypatch.setattr("unetspec.data.image.BLOCK_VALUES", 50)
    values = noise(9, 10, 11, 2).astype(float) + 1e7
    found = statistics(arrange([held(tmp_path, values)], 3, channels=2))
    np.testing.assert_allclose(
        [found.mean, found.deviation], [values.mean((0, 1, 2)), values.std((0, 1, 2))], rtol=1e-7
    )


def test_grey_and_colour_meet_only_where_nothing_is_lost(tmp_path):
    def adapted(values, wanted):
        image = arrange([held(tmp_path, values, axes="YXC", has_alpha=values.shape[-1] == 4)], 2)
        return with_channels(image, statistics(image), wanted)[0].read(image.everything)

    grey = noise(4, 5, 1)
    assert np.array_equal(adapted(grey, 3), np.tile(grey, 3))
    assert np.array_equal(adapted(np.tile(grey, 4), 1), grey)
    with pytest.raises(BadFile, match="3 channels, but the network takes 1"):
        adapted(noise(4, 5, 3), 1)


@given(st.integers(1, 6), st.integers(0, 20), st.integers(0, 20))
def test_mirroring_is_numpys(size, before, after):
    values = noise(size)
    image, region = arrange([held("a", values)], 1), (slice(-before, size + after),)
    block = read_tiles(NUMPY, image, region, 1, IDENTITY)[0]
    assert np.array_equal(block[:, 0], np.pad(values, (before, after), "reflect"))


@pytest.mark.parametrize(
    "region",
    [
        (slice(1, 3), slice(0, 4), slice(0, 5)),
        (slice(0, 3), slice(1, 2), slice(0, 5)),
        (slice(0, 2), slice(0, 4), slice(2, 4)),
    ],
)
def test_rows_land_in_their_places(tmp_path, region):
    (tmp_path / "raw").write_bytes(bytes(7 + 4 * 60))
    expected = np.zeros((3, 4, 5), np.float32)
    expected[region] = noise(3, 4, 5)[region]
    write_rows(tmp_path / "raw", 7, (3, 4, 5), region, expected[region])
    assert (tmp_path / "raw").read_bytes()[7:] == expected.tobytes()
