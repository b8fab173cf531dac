"""Which files a prediction reads, and where each result goes."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unetspec.data.formats import KNOWN, BadFile, container_of, open_stored, stem_of, suffix_of
from unetspec.data.layouts import channel_groups, image_files, is_one_image
from unetspec.diagnostics import UsageError, listed
from unetspec.predict.predictor import Predictor

PICTURES = (".png", ".jpg", ".jpeg", ".bmp")


class FilePair(NamedTuple):
    sources: tuple[Path, ...]
    target: Path


def find_pairs(predictor: Predictor, source: Path, out: Path, overwrite: bool) -> list[FilePair]:
    files = image_files(source)
    if is_one_image(source) and suffix_of(out):
        pairs = [FilePair((source,), out)]
    else:
        if (
            suffix_of(out)
            or out.is_file()
            or (out.suffix and is_one_image(source) and not out.is_dir())
        ):
            wanted = (
                f"a folder, or a file in one of {KNOWN}" if is_one_image(source) else "a folder"
            )
            raise UsageError(f"the output {out} must be {wanted}")
        groups = _cases(predictor, files, source)
        pairs = [
            FilePair(paths, out / (name + _suffix(predictor, paths[0]))) for name, paths in groups
        ]
        clashes = Counter(str(pair.target).lower() for pair in pairs)
        pairs = [
            pair._replace(target=out / (pair.sources[0].name + suffix_of(pair.target)))
            if clashes[str(pair.target).lower()] > 1
            else pair
            for pair in pairs
        ]
    _protect_inputs(pairs, source, out)
    implied = [pair.target for pair in pairs if pair.target != out]
    if not overwrite and (foreign := [path.name for path in implied if _is_foreign(path)]):
        raise UsageError(
            f"{out} holds {listed(foreign, most=3)}, not known to be "
            "predictions; --overwrite replaces them"
        )
    return pairs


def _cases(
    predictor: Predictor, files: list[Path], source: Path
) -> list[tuple[str, tuple[Path, ...]]]:
    groups = None if is_one_image(source) else channel_groups(files)
    if groups and all(
        len(paths) == predictor.channels and stem_of(paths[0]).endswith("0")
        for paths in groups.values()
    ):
        return [(name, tuple(paths)) for name, paths in groups.items()]
    return [(stem_of(container_of(path)), (path,)) for path in files]


def _suffix(predictor: Predictor, source: Path) -> str:
    suffix = suffix_of(container_of(source))
    if suffix not in PICTURES:
        return suffix
    return ".png" if predictor.result_type().dtype in (np.uint8, np.uint16) else ".tif"


def _protect_inputs(pairs: list[FilePair], source: Path, out: Path) -> None:
    def identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
        """Unlike names, these see through links and through a file system that ignores case."""
        return {
            (status.st_dev, status.st_ino)
            for path in set(paths)
            if path.exists() and (status := path.stat())
        }

    def with_parents(paths: list[Path]) -> Iterable[Path]:
        return (part for path in paths for part in (path, *path.parents))

    inputs = [container_of(path).resolve() for pair in pairs for path in pair.sources]
    targets = [pair.target.resolve() for pair in pairs]
    for inner, outer in ((inputs, targets), (targets, inputs)):
        if identities(with_parents(inner)) & identities(outer):
            raise UsageError(f"the output {out} would change the input {source}; choose another")


def _is_foreign(path: Path) -> bool:
    """Labels have their images' names, so a slip in `-o` could otherwise destroy them."""
    with suppress(BadFile):
        return path.exists() and not open_stored(path).is_prediction
    return True
