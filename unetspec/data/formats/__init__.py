"""File formats by suffix. Each library is imported when a file needs it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from unetspec.data.stored import Sink, Stored
from unetspec.diagnostics import UnetspecError

MODULES = {
    ".png": "pictures", ".jpg": "pictures", ".jpeg": "pictures", ".bmp": "pictures",
    ".ome.tif": "tiff", ".ome.tiff": "tiff", ".tif": "tiff", ".tiff": "tiff",
    ".nii.gz": "nifti", ".nii": "nifti", ".h5": "hdf5", ".hdf5": "hdf5",
    ".ome.zarr": "zarr_store", ".zarr": "zarr_store", ".npy": "npy",
}  # fmt: skip
KNOWN = "PNG, JPEG, BMP, TIFF, NIfTI, HDF5, Zarr and .npy"


class Format(Protocol):
    FileSink: type[Sink]

    def read(self, path: Path) -> Stored: ...


class BadFile(UnetspecError):
    def __init__(self, path: Path | str, problem: str) -> None:
        super().__init__(path, problem)

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.args[1]}"


def container_of(path: Path) -> Path:
    """The file that holds `scan.h5/raw`; any other path itself."""
    return next((p for p in path.parents if suffix_of(p) in (".h5", ".hdf5") and p.is_file()), path)


def suffix_of(path: Path) -> str:
    name = path.name.lower()
    found = next((suffix for suffix in MODULES if name.endswith(suffix)), "")
    return found or (".zarr" if is_zarr(path) else "")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup"))


def stem_of(path: Path) -> str:
    return re.sub(f"{re.escape(suffix_of(path))}$", "", path.name, flags=re.IGNORECASE)


def format_of(path: Path) -> Format:
    suffix = suffix_of(container_of(path))
    if not suffix:
        raise BadFile(path, f"its format is not one of {KNOWN}")
    return cast(Format, import_module(f"{__name__}.{MODULES[suffix]}"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders raise all manner of things on a damaged file."""
    try:
        yield
    except (UnetspecError, MemoryError):
        raise
    except Exception as error:
        cause = (
            getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        )
        raise BadFile(path, f"cannot be read: {cause[:200]}") from None


def open_stored(path: Path) -> Stored:
    if not container_of(path).exists():
        raise BadFile(path, "there is no such file")
    reader = format_of(path)
    with reading(path):
        stored = reader.read(path)
    if stored.dtype.kind not in "biuf" or not stored.shape or 0 in stored.shape:
        raise BadFile(path, f"it holds no image, but {stored.dtype} values of shape {stored.shape}")
    return stored
