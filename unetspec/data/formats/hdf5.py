"""HDF5, through h5py. `scan.h5/raw` names one of several datasets."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from unetspec.data.formats import BadFile, container_of
from unetspec.data.formats.chunks import GEOMETRY_KEYS, chunk_shape
from unetspec.data.stored import SOFTWARE, Layout, Sink, Stored
from unetspec.diagnostics import listed
from unetspec.pipeline.arrays import Array, Region


class Header(NamedTuple):
    dataset: str
    geometry: dict[str, Any]


def read(path: Path) -> Stored:
    file_path = container_of(path)
    with h5py.File(file_path, "r") as file:
        name = (
            _only_dataset(file, path)
            if path == file_path
            else path.relative_to(file_path).as_posix()
        )
        dataset = file[name]
        geometry = {key: dataset.attrs[key] for key in GEOMETRY_KEYS if key in dataset.attrs}
        sizes = next((np.ravel(value) for key, value in geometry.items() if key != "offset"), ())

        def read_region(region: Region) -> Array:
            with h5py.File(file_path, "r") as reopened:
                return np.asarray(reopened[name][region])

        return Stored(
            path,
            dataset.shape,
            dataset.dtype,
            read_region,
            axes=_axes(dataset),
            chunks=dataset.chunks,
            spacing=tuple(map(float, sizes)) if len(sizes) == dataset.ndim else None,
            is_prediction=str(file.attrs.get("software")) == SOFTWARE,
            header=Header(name, geometry),
        )


def _only_dataset(file: Any, path: Path) -> str:
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if getattr(item, "ndim", 0) else None)
    if len(names) != 1:
        hint = f"; name one, as in {path}/{names[0]}" if names else ""
        raise BadFile(path, f"it holds {listed(names) or 'no array'}{hint}")
    return names[0]


def _axes(dataset: Any) -> str | None:
    """From ilastik's `axistags`, or the dimensions' labels."""
    labels = [dimension.label for dimension in dataset.dims]
    with suppress(KeyError, TypeError, ValueError):
        labels = [axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]]
    return "".join(label[0].upper() for label in labels) if all(labels) else None


class FileSink(Sink):
    def __init__(self, path: Path, layout: Layout) -> None:
        if container_of(path) != path:
            raise BadFile(path, "a result is written as a file of its own, not into another")
        super().__init__(path, layout)
        like = layout.like.header if isinstance(layout.like.header, Header) else Header("data", {})
        self.file = h5py.File(self.partial, "w")
        self.file.attrs["software"] = SOFTWARE
        self.dataset = self.file.create_dataset(
            like.dataset,
            layout.with_channels(layout.shape, layout.channels),
            layout.dtype,
            chunks=layout.with_channels(chunk_shape(layout), layout.channels),
            compression=None if layout.dtype.kind == "f" else 1,
        )
        self.dataset.attrs.update(
            like.geometry or ({"spacing": layout.spacing} if layout.spacing else {})
        )
        if layout.like.axes:
            for dimension, axis in zip(self.dataset.dims, layout.axes + "C", strict=False):
                dimension.label = axis.lower()

    def write(self, region: Region, block: Array) -> None:
        where, values = self.layout.arranged(region, block)
        self.dataset[where] = values

    def commit(self) -> None:
        self.file.close()
        super().commit()

    def abandon(self) -> None:
        with suppress(OSError, RuntimeError):
            self.file.close()
        super().abandon()
