import nibabel
import numpy as np
import pytest
from PIL import Image

from tests.support import blobs, noise, save
from unetspec.data.dataset import DataError, load_dataset
from unetspec.data.labels import classes_of
from unetspec.data.layouts import DataSource, find_cases
from unetspec.data.split import split_cases
from unetspec.pipeline.label_values import IGNORED

PICTURE = np.arange(24 * 32).reshape(24, 32) % 251


def dataset(folder, *masks, suffix=".png", palettes=None, **options):
    for index, mask in enumerate(masks):
        save(folder / "images" / f"{index}.png", PICTURE)
        save(folder / "labels" / f"{index}{suffix}", mask, palettes and palettes[index])
    return load_dataset(DataSource(folder), 2, **options)


def classes(found, index=0):
    labels = found.cases[index].open()[1]
    return classes_of(labels, labels.everything, found.labels)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


def test_pairs_match_by_stem(tmp_path):
    touch(
        tmp_path,
        "Images/A.1.PNG",
        "Images/b.tif",
        "Images/._b.tif",
        "Images/Thumbs.db",
        "Images/c_mask.jpg",
    )
    touch(tmp_path, "masks/a.1_mask.png", "masks/B.png", "masks/.DS_Store", "masks/c_mask.png")
    cases, problems = find_cases(DataSource(tmp_path), True)
    assert [(c.name, c.labels.name) for c in cases] == [
        ("A.1", "a.1_mask.png"),
        ("b", "B.png"),
        ("c_mask", "c_mask.png"),
    ]
    assert not problems


def test_the_nnunet_layout_has_a_file_per_channel(tmp_path):
    for name in ("a_0000", "a_0001", "b_0000", "b_0001"):
        save(tmp_path / "imagesTr" / f"{name}.png", PICTURE * int(name[-1]))
        save(tmp_path / "labelsTr" / f"{name[0]}.png", blobs([0, 1]))
    found = load_dataset(DataSource(tmp_path), 2)
    image = found.cases[1].open()[0]
    assert found.channels == 2 and np.array_equal(
        image.read(image.everything), np.stack([0 * PICTURE, PICTURE], -1)
    )


@pytest.mark.parametrize(
    "values", [[0, 1], [0, 255], [0, 1, 2], [29, 76, 150], [0, 128, 255], [0, 1000]]
)
def test_grey_levels_become_classes(tmp_path, values):
    found = dataset(tmp_path, blobs(values).astype(np.uint16 if max(values) > 255 else np.uint8))
    assert list(found.labels.values) == values
    assert np.array_equal(classes(found), blobs(range(len(values))))


def test_whole_floats_are_labels(tmp_path):
    assert dataset(tmp_path, blobs([-1.0, 0.0, 2.0]), suffix=".npy").labels.values == (-1, 0, 2)


def test_255_beside_indices_must_be_explained(tmp_path):
    with pytest.raises(DataError, match="--ignore 255"):
        dataset(tmp_path, blobs([0, 1, 255]))
    assert np.array_equal(classes(dataset(tmp_path, ignore=255)), blobs([0, 1, IGNORED]))
    assert dataset(tmp_path, ignore="none").labels.values == (0, 1, 255)


def test_a_palette_gives_indices(tmp_path):
    found = dataset(tmp_path, blobs([0, 1]), palettes=[[0, 0, 0, 128, 0, 0]])
    assert (found.labels.values, found.labels.palette[1]) == ((0, 1), (128, 0, 0))


def test_palettes_that_disagree_are_read_by_colour(tmp_path):
    found = dataset(
        tmp_path,
        blobs([0, 1]),
        blobs([1, 0]),
        palettes=[[0, 0, 0, 128, 0, 0], [128, 0, 0, 0, 0, 0]],
    )
    assert found.labels.values == (0, 0x800000) and np.array_equal(
        classes(found, 0), classes(found, 1)
    )


def test_one_colour_table_serves_all_files(tmp_path):
    found = dataset(tmp_path, blobs([[0, 0, 0], [255, 0, 0]]), blobs([[0, 0, 0], [0, 9, 0]]))
    assert "#000900 → class 1" in "".join(found.summary())
    assert np.array_equal(classes(found, 0), blobs([0, 2]))


def test_grey_saved_as_colour_is_grey(tmp_path):
    found = dataset(tmp_path, blobs([[0] * 3, [255] * 3]), blobs([0, 255]))
    assert (found.labels.kind, found.labels.values) == ("grey", (0, 255))
    assert np.array_equal(classes(found, 0), classes(found, 1))


def test_every_problem_is_listed_at_once(tmp_path):
    disc = (np.hypot(*(np.mgrid[:48, :64] - 24)) < 15) * np.uint8(255)
    for name in ("good", "lonely", "shape", "jpeg", "resized", "broken"):
        save(tmp_path / "images" / f"{name}.png", PICTURE)
    save(tmp_path / "images" / "nan.npy", np.where(PICTURE, 1.0, np.nan))
    for name in ("good", "orphan", "nan"):
        save(tmp_path / "labels" / f"{name}.png", blobs([0, 255]))
    save(tmp_path / "labels" / "shape.png", blobs([0, 255], (24, 30)))
    save(tmp_path / "labels" / "jpeg.jpg", disc[::2, ::2])
    Image.fromarray(disc).resize((32, 24), Image.Resampling.BILINEAR).save(
        tmp_path / "labels" / "resized.png"
    )
    (tmp_path / "labels" / "broken.png").write_bytes(b"\x89PNG")
    with pytest.raises(DataError) as caught:
        load_dataset(DataSource(tmp_path), 2)
    lines = str(caught.value).splitlines()[1:]
    expected = {
        "lonely": "no label",
        "orphan": "no image",
        "shape": "24×30",
        "jpeg": "smeared",
        "resized": "smeared",
        "broken": "cannot be read",
        "nan": "NaN",
    }
    assert len(lines) == len(expected)
    assert all(
        any(f"{name}." in line and words in line for line in lines)
        for name, words in expected.items()
    )


def test_unequal_affines_are_a_problem(tmp_path):
    for kind, shift in (("images", 0), ("labels", 1.5)):
        (tmp_path / kind).mkdir()
        affine = nibabel.affines.from_matvec(np.eye(3), [shift, 0, 0])
        nibabel.save(
            nibabel.Nifti1Image(blobs([0.0, 1.0], (4, 5, 6)), affine), tmp_path / kind / "a.nii"
        )
    with pytest.raises(DataError, match="affine differs"):
        load_dataset(DataSource(tmp_path), 3)


def test_data_that_does_not_fit_in_memory_is_read_when_needed(tmp_path, monkeypatch):
    monkeypatch.setattr("unetspec.data.dataset.free_memory", lambda: 0)
    save(tmp_path / "images" / "big.npy", noise(24, 32))
    save(tmp_path / "labels" / "big.npy", blobs([0, 1]))
    picture, array = dataset(tmp_path, blobs([0, 1])).cases
    assert not array.open()[0].stored.in_memory and picture.open()[0] is not picture.open()[0]
    assert np.array_equal(
        picture.open()[0].read((slice(2, 4), slice(0, 3)))[..., 0], PICTURE[2:4, :3]
    )


def test_the_split_is_by_case_and_keeps_rare_classes_for_training(tmp_path):
    cases = dataset(tmp_path, blobs([0, 1, 2]), *[blobs([0, 1])] * 4).cases
    splits = [split_cases(cases, 0.4, seed, gap=1) for seed in range(8)]
    for train, validation in splits:
        assert len(validation) == 2 and sorted(c.name for c in train + validation) == list("01234")
        assert train[0].name == "0"
    assert len({tuple(c.name for c in validation) for _, validation in splits}) > 1


def test_a_lone_image_is_split_with_a_gap(tmp_path):
    (train,), (validation,) = split_cases(dataset(tmp_path, blobs([0, 1])).cases, 0.25, 0, gap=5)
    for case, rows in ((train, PICTURE[:13]), (validation, PICTURE[18:])):
        image = case.open()[0]
        assert np.array_equal(image.read(image.everything)[..., 0], rows)


def test_the_real_data_sets(data):
    found = load_dataset(DataSource(data / "nuclei"), 2)
    assert (len(found.cases), found.channels, found.labels.values) == (45, 3, (0, 255))
    found = load_dataset(DataSource(data / "msd_hippocampus"), None)
    assert (len(found.cases), found.rank, found.labels.values) == (260, 3, (0, 1, 2))
