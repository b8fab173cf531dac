"""Finds the cases in a data folder, and pairs each image with its labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from unetspec.data.formats import KNOWN, container_of, stem_of, suffix_of
from unetspec.diagnostics import UnetspecError, UsageError, listed

IMAGE_FOLDERS = ("images", "imagestr", "image", "imgs")
LABEL_FOLDERS = ("labels", "masks", "labelstr", "label", "mask")
LABEL_SUFFIX = re.compile(r"[_\-. ](masks?|labels?|seg|segmentation|gt)$")
CHANNEL_SUFFIX = re.compile(r"(.+)_(000\d)$")


class CaseFiles(NamedTuple):
    name: str
    images: tuple[Path, ...]  # nnU-Net keeps each channel in a file of its own
    labels: Path | None = None


class DataSource(NamedTuple):
    """A data folder, or the images and the labels apart: each a folder or one file."""

    data: Path | None = None
    images: Path | None = None
    labels: Path | None = None

    def folders(self) -> tuple[Path, Path | None]:
        if (self.data is None) == (self.images is None) or (self.data and self.labels):
            raise UsageError("give either --data, or --images with --labels")
        if self.data is None:
            assert self.images is not None
            return self.images, self.labels
        if not self.data.is_dir():
            raise UnetspecError(f"there is no data folder {self.data}")
        inside = {path.name.lower(): path for path in self.data.iterdir() if path.is_dir()}
        images, labels = (
            [inside[n] for n in names if n in inside] for names in (IMAGE_FOLDERS, LABEL_FOLDERS)
        )
        if not images:
            raise UnetspecError(
                f"{self.data} has no `images` or `imagesTr` folder; put the files in `images/` and "
                "`labels/`, or name their folders with --images and --labels"
            )
        if labels[1:]:
            raise UnetspecError(
                f"{self.data} has {listed(p.name for p in labels)}; choose "
                "with --images and --labels"
            )
        return images[0], next(iter(labels), None)


def is_one_image(path: Path) -> bool:
    return not path.is_dir() or bool(suffix_of(path))


def image_files(folder: Path) -> list[Path]:
    if not container_of(folder).exists():
        raise UnetspecError(f"there is no file or folder {folder}")
    if is_one_image(folder):
        return [folder]
    files = [path for path in folder.iterdir() if not path.name.startswith(".") and suffix_of(path)]
    if not files:
        raise UnetspecError(f"{folder} holds no images; unetspec reads {KNOWN}")
    return sorted(files, key=lambda path: _natural(path.name))


def _natural(name: str) -> list[str | int]:
    return [
        int(part) if index % 2 else part
        for index, part in enumerate(re.split(r"([0-9]+)", name.lower()))
    ]


def channel_groups(files: Iterable[Path]) -> dict[str, list[Path]] | None:
    """nnU-Net's `case_0000`, `case_0001`, … by case, if every file is named that way."""
    groups: defaultdict[str, list[Path]] = defaultdict(list)
    for path in files:
        match = CHANNEL_SUFFIX.fullmatch(stem_of(path))
        if not match:
            return None
        groups[match[1]].append(path)
    return groups


def find_cases(source: DataSource, needs_labels: bool) -> tuple[list[CaseFiles], list[str]]:
    """The cases, and a line for each file that belongs to none."""
    image_folder, label_folder = source.folders()
    images = image_files(image_folder)
    if not needs_labels:
        return [CaseFiles(stem_of(path), (path,)) for path in images], []
    if label_folder is None:
        raise UnetspecError(
            f"found no labels beside {image_folder}; put them in `labels/` "
            "or `masks/`, or give --labels"
        )
    labels = image_files(label_folder)
    if is_one_image(image_folder) and is_one_image(label_folder):
        return [CaseFiles(stem_of(container_of(images[0])), (images[0],), labels[0])], []
    if image_folder.samefile(label_folder):
        labels = [path for path in labels if LABEL_SUFFIX.search(stem_of(path).lower())]
        images = [path for path in images if not LABEL_SUFFIX.search(stem_of(path).lower())]
    problems: list[str] = []
    by_stem = {key: [path] for key, path in _by_key(images, lambda stem: stem, problems).items()}
    partners = _by_key(
        labels, lambda stem: stem if stem in by_stem else LABEL_SUFFIX.sub("", stem), problems
    )
    names = {key: stem_of(paths[0]) for key, paths in by_stem.items()}
    if not by_stem.keys() & partners.keys() and (groups := channel_groups(images)):
        by_stem = {name.lower(): paths for name, paths in groups.items()}
        names = {name.lower(): name for name in groups}
    problems += [
        f"{paths[0]}: it has no label file" for key, paths in by_stem.items() if key not in partners
    ]
    problems += [f"{path}: it has no image" for key, path in partners.items() if key not in by_stem]
    cases = [
        CaseFiles(names[key], tuple(paths), partners[key])
        for key, paths in by_stem.items()
        if key in partners
    ]
    return cases, problems


def _by_key(
    files: list[Path], key_of: Callable[[str], str], problems: list[str]
) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in files:
        first = found.setdefault(key_of(unicodedata.normalize("NFC", stem_of(path)).lower()), path)
        if first != path:
            problems.append(f"{path}: it has the same name as {first.name}")
    return found
