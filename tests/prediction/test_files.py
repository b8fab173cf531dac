import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import unetspec
from tests.support import TINY, noise, save, spec, stored_model
from unetspec.pipeline.label_values import Labels
from unetspec.predict.job import Job
from unetspec.predict.planner import Budget
from unetspec.predict.predictor import Predictor

VOLUMES = spec("op: conv, filters: 3, kernel: 3, padding: same", shape="[8, 8, 8, 1]")
PICTURE = (noise(30, 41) * 40 + 128).clip(0, 255).astype(np.uint8)


@pytest.fixture
def model(tmp_path):
    return stored_model(tmp_path / "model", TINY, (0, 7, 200), classes=3, head="softmax")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(Predictor, "budget", lambda self, held: Budget(1_500_000, None, 0))


def write(path, array):
    if path.suffix == ".tif":
        tifffile.imwrite(path, array, tile=(32, 32), compression="zlib")
    elif path.suffix == ".zarr":
        zarr.create_array(path, data=array, chunks=(50, 50))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["scan/raw"] = array
    else:
        np.save(path, array)


def read(path):
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file["scan/raw"][:]
    return {".tif": tifffile.imread, ".zarr": lambda p: zarr.open_array(p)[:], ".npy": np.load}[
        path.suffix
    ](path)


@pytest.mark.parametrize("suffix", [".tif", ".zarr", ".h5", ".npy"])
def test_streamed_results_equal_those_in_memory(model, tmp_path, suffix, request, monkeypatch):
    image = noise(150, 190)
    expected = model.predict(image, probabilities=True)
    request.getfixturevalue("small_blocks")
    monkeypatch.setattr("unetspec.data.formats.tiff.READ_WHOLE_BELOW", 0)
    source, out = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    write(source, image)
    assert "blocks of" in model.plan(source, out)[0] and not out.exists()
    model.predict_files(source, out, probabilities=True)
    result = np.moveaxis(read(out), 0, -1) if suffix == ".tif" else read(out)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, expected, atol=1e-5)
    model.predict_files(source, out)
    assert (read(out) == np.array([0, 7, 200])[expected.argmax(-1)]).mean() > 0.9999
    assert np.array_equal(read(source), image)
    assert sorted(path.name for path in tmp_path.iterdir()) == [source.name, "model", out.name]


def test_nifti_keeps_its_geometry(tmp_path):
    model, volume = stored_model(tmp_path / "model", VOLUMES, (0, 1, 2)), noise(4, 5, 6)
    turn = nibabel.eulerangles.euler2mat(z=np.radians(83)) @ np.diag([0.5, 2, -3])
    image = nibabel.Nifti1Image(volume, nibabel.affines.from_matvec(turn, [4, 5, 6]))
    image.set_data_dtype(np.int16)  # stored with a slope, which a mask must not inherit
    nibabel.save(image, tmp_path / "scan.nii.gz")
    for probabilities in (False, True):
        model.predict_files(
            tmp_path / "scan.nii.gz", tmp_path / "out.nii.gz", probabilities=probabilities
        )
        result = nibabel.load(tmp_path / "out.nii.gz")
        np.testing.assert_allclose(result.affine, image.affine, atol=1e-6)
        np.testing.assert_allclose(
            result.get_fdata(), model.predict(volume, probabilities=probabilities), atol=1e-3
        )
        assert result.get_data_dtype() == (np.float32 if probabilities else np.uint8)


def test_tiff_keeps_its_axes_and_voxel_size(tmp_path):
    model, volume = stored_model(tmp_path / "model", VOLUMES, (0, 1, 2)), noise(5, 6, 7)
    tifffile.imwrite(
        tmp_path / "a.tif",
        volume,
        imagej=True,
        resolution=(4, 2),
        metadata={"axes": "ZYX", "spacing": 3, "unit": "um"},
    )
    tifffile.imwrite(
        tmp_path / "b.ome.tif",
        volume,
        metadata={"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeXUnit": "nm"},
    )
    a, b = model.predict_files(tmp_path, tmp_path / "out", probabilities=True)
    with tifffile.TiffFile(a) as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZCYX", (4, 2))
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (3, "um")
    with tifffile.TiffFile(b) as file:
        assert (
            'PhysicalSizeX="0.25"' in file.ome_metadata
            and 'PhysicalSizeXUnit="nm"' in file.ome_metadata
        )
        np.testing.assert_allclose(
            np.moveaxis(file.asarray(), 1, -1), model.predict(volume, probabilities=True), atol=1e-6
        )


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_keeps_its_axes_and_transforms(model, tmp_path, version):
    axes = [
        {"name": "c", "type": "channel"},
        *({"name": n, "type": "space", "unit": "micrometer"} for n in "zyx"),
    ]
    transforms = [
        {"type": "scale", "scale": [1, 2, 0.5, 0.5]},
        {"type": "translation", "translation": [0, 1, 2, 3]},
    ]
    multiscale = {
        "axes": axes,
        "datasets": [{"path": "s0", "coordinateTransformations": transforms}],
    }
    attributes = (
        {"multiscales": [multiscale]} if version == 2 else {"ome": {"multiscales": [multiscale]}}
    )
    group = zarr.open_group(
        tmp_path / "in.zarr", mode="w", zarr_format=version, attributes=attributes
    )
    group["s0"] = noise(1, 3, 10, 12)
    model.predict_files(tmp_path / "in.zarr", tmp_path / "out.zarr")
    result = zarr.open_group(tmp_path / "out.zarr", mode="r")
    (written,) = result.attrs.get("ome", result.attrs)["multiscales"]
    assert (
        written["axes"] == axes
        and written["datasets"][0]["coordinateTransformations"] == transforms
    )
    assert np.array_equal(result["0"][0], model.predict(noise(3, 10, 12)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_results_have_the_labels_own_palette_or_colours(tmp_path, suffix):
    save(tmp_path / "a.png", PICTURE)
    shown = []
    for labels in (
        Labels(values=(0, 2), kind="palette", palette=((0, 0, 9), (1, 1, 1), (128, 0, 0))),
        Labels(values=(9, 0x800000), kind="colour"),
    ):
        model = stored_model(tmp_path / "model", spec("op: conv, filters: 1, kernel: 1"), labels)
        picture = Image.open(*model.predict_files(tmp_path / "a.png", tmp_path / f"out{suffix}"))
        assert picture.mode == ("P" if labels.palette else "RGB")
        shown.append(np.asarray(picture.convert("RGB")))
    assert np.array_equal(*shown) and np.unique(shown[0].reshape(-1, 3), axis=0).tolist() == [
        [0, 0, 9],
        [128, 0, 0],
    ]


def test_a_folder_is_batched_and_survives_a_bad_file(model, tmp_path, cli, monkeypatch):
    for index in range(6):
        save(tmp_path / "in" / f"{index}.png", np.roll(PICTURE, index))
    save(tmp_path / "in" / "7.npy", np.full((4, 4), np.nan))
    (tmp_path / "in" / "3.png").write_bytes(b"broken")
    batches, run = [], Predictor.run
    monkeypatch.setattr(
        Predictor, "run", lambda self, tiles: batches.append(len(tiles)) or run(self, tiles)
    )
    status, _, error = cli(
        "predict", model.folder, tmp_path / "in", "-o", tmp_path / "out", "--precision", "float32"
    )
    assert (
        (status, batches) == (1, [5])
        and "3.png: cannot be read" in error
        and "7.npy: it holds 16 NaN" in error
    )
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == list("01245")
    assert np.array_equal(
        Image.open(tmp_path / "out" / "4.png"), model.predict(np.roll(PICTURE, 4))
    )


def test_inputs_and_labels_are_never_overwritten(model, tmp_path):
    for folder in ("images", "labels"):
        save(tmp_path / folder / "a.png", PICTURE)
    write(tmp_path / "in.zarr", PICTURE)
    for source, out in [
        ("images", "images"),
        ("images/a.png", "images/a.png"),
        ("images", "labels"),
        ("in.zarr", "in.zarr/x.zarr"),
    ]:
        with pytest.raises(unetspec.UsageError):
            model.predict_files(tmp_path / source, tmp_path / out)
    assert all(np.array_equal(Image.open(path), PICTURE) for path in tmp_path.glob("*/a.png"))
    assert model.predict_files(tmp_path / "images", tmp_path / "out") == model.predict_files(
        tmp_path / "images", tmp_path / "out"
    )


@pytest.mark.parametrize("suffix", [".zarr", ".tif"])
def test_an_interrupted_job_leaves_no_output_and_zarr_resumes(
    model, tmp_path, small_blocks, monkeypatch, suffix
):
    source, out = tmp_path / "in.zarr", tmp_path / f"out{suffix}"
    write(source, image := noise(150, 190))
    calls, start = [], Job.start

    def counted(self, *arguments):
        calls.append(self.plan.count)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return start(self, *arguments)

    monkeypatch.setattr(Job, "start", counted)
    monkeypatch.setattr("unetspec.predict.predictor.CPU_BATCH_PIXELS", 1)
    with pytest.raises(KeyboardInterrupt):
        model.predict_files(source, out)
    assert not out.exists()
    model.predict_files(source, out)
    assert len(calls) - 5 == calls[0] - 4 * (suffix == ".zarr")
    assert np.array_equal(read(out), model.predict(image))
    assert len(list(tmp_path.iterdir())) == 3
