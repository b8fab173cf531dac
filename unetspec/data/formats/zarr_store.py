"""Zarr and OME-Zarr. An unfinished output is kept, so that its job can go on."""

import shutil
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import zarr

from unetspec.data.formats import BadFile, is_zarr
from unetspec.data.formats.chunks import GEOMETRY_KEYS, chunk_shape
from unetspec.data.stored import SOFTWARE, Layout, Sink, Stored
from unetspec.diagnostics import listed
from unetspec.pipeline.arrays import Array, Region

OME_TYPES = {"T": "time", "C": "channel"}


class Header(NamedTuple):
    version: Literal[2, 3]
    attributes: dict[str, Any]
    multiscale: dict[str, Any] | None


def read(path: Path) -> Stored:
    node: Any = zarr.open(path, mode="r")
    attributes = dict(node.attrs)
    multiscale = attributes.get("ome", attributes).get("multiscales", [None])[0]
    array: Any = node if isinstance(node, zarr.Array) else _main_array(node, multiscale, path)
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    spacing = None
    if multiscale:
        axes = multiscale.get("axes", "tczyx")
        multiscale = {
            **multiscale,
            "axes": [a if isinstance(a, dict) else _ome_axis(a.upper()) for a in axes],
        }
        names = [
            {"channel": "c", "time": "t"}.get(a.get("type"), a["name"]) for a in multiscale["axes"]
        ]
        transforms = multiscale["datasets"][0].get("coordinateTransformations", [])
        spacing = next((tuple(t["scale"]) for t in transforms if "scale" in t), None)
    letters = "".join(name[0].upper() for name in names) if names and all(names) else ""
    return Stored(
        path,
        array.shape,
        np.dtype(array.dtype),
        array.__getitem__,
        axes=letters if letters and len(set(letters) & set("TCZYX")) == array.ndim else None,
        chunks=array.chunks,
        spacing=spacing,
        is_prediction=attributes.get("software") == SOFTWARE,
        header=Header(array.metadata.zarr_format, attributes, multiscale),
    )


def _main_array(group: Any, multiscale: dict[str, Any] | None, path: Path) -> Any:
    names = [multiscale["datasets"][0]["path"]] if multiscale else sorted(group.array_keys())
    if len(names) != 1:
        hint = f"; name one, as in {path / names[0]}" if names else ""
        raise BadFile(path, f"it holds {listed(names) or 'no array'}{hint}")
    return group[names[0]]


def _ome_axis(letter: str) -> dict[str, str]:
    return {"name": letter.lower(), "type": OME_TYPES.get(letter, "space")}


class FileSink(Sink):
    """Opens the unfinished output if there is one."""

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        if path.exists() and not is_zarr(path):
            raise BadFile(path, "it is in the way, and it is not a Zarr store")
        like = layout.like.header if isinstance(layout.like.header, Header) else Header(3, {}, None)
        is_ome = bool(like.multiscale) or path.name.lower().endswith(".ome.zarr")
        has_channel_axis = layout.channels > 1 or (
            like.multiscale and "C" in (layout.like.axes or "")
        )
        self.at = layout.axes.count("T") if is_ome and has_channel_axis else None
        self.store = self.partial / "result"
        location = self.store / "0" if is_ome else self.store
        if is_zarr(location):
            self.array = zarr.open_array(location, mode="r+")
            return
        axes = [
            _ome_axis(letter) for letter in layout.with_channels(tuple(layout.axes), "C", self.at)
        ]
        attributes: dict[str, Any] = {"software": SOFTWARE}
        if is_ome:
            attributes |= self._ome_attributes(like, axes)
            zarr.open_group(self.store, mode="w", zarr_format=like.version, attributes=attributes)
            axes = attributes.get("ome", attributes)["multiscales"][0]["axes"]
        named = like.version == 3 and (is_ome or layout.like.axes)
        self.array = zarr.create_array(
            location,
            shape=layout.with_channels(layout.shape, layout.channels, self.at),
            chunks=layout.with_channels(chunk_shape(layout), layout.channels, self.at),
            dtype=layout.dtype,
            zarr_format=like.version,
            chunk_key_encoding={"name": "v2" if like.version == 2 else "default", "separator": "/"},
            dimension_names=[axis["name"] for axis in axes] if named else None,
            attributes={}
            if is_ome
            else {k: v for k, v in like.attributes.items() if k in GEOMETRY_KEYS} | attributes,
        )

    def _ome_attributes(self, like: Header, axes: list[dict[str, str]]) -> dict[str, Any]:
        layout = self.layout

        def arranged(values: Any, channel: object) -> list[Any]:
            return list(
                layout.with_channels(tuple(values[axis] for axis in layout.kept), channel, self.at)
            )

        def transforms(owner: dict[str, Any]) -> list[dict[str, Any]]:
            found = owner.get("coordinateTransformations", [])
            neutral = {"scale": 1.0, "translation": 0.0}
            return [
                {"type": k, k: arranged(t[k], neutral[k])} for t in found for k in neutral if k in t
            ]

        scale = arranged(layout.like.spacing or [1.0] * len(layout.like.shape), 1.0)
        own = transforms(like.multiscale["datasets"][0]) if like.multiscale else []
        level = {
            "path": "0",
            "coordinateTransformations": own or [{"type": "scale", "scale": scale}],
        }
        multiscale: dict[str, Any] = {"axes": axes, "datasets": [level]}
        if like.multiscale:
            multiscale["axes"] = arranged(like.multiscale["axes"], _ome_axis("C"))
            if shared := transforms(like.multiscale):
                multiscale["coordinateTransformations"] = shared
        if like.version == 2:
            return {"multiscales": [{"version": "0.4", **multiscale}]}
        return {"ome": {"version": "0.5", "multiscales": [multiscale]}}

    def write(self, region: Region, block: Array) -> None:
        where, values = self.layout.arranged(region, block, self.at)
        self.array[where] = values

    def commit(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.partial / "replaced", ignore_errors=True)
            self.path.rename(self.partial / "replaced")
        self.store.rename(self.path)
        shutil.rmtree(self.partial)

    def abandon(self) -> None:
        pass
