"""TIFF, with ImageJ's and OME's axes and voxel sizes, through tifffile."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile

from unetspec.data.formats import BadFile
from unetspec.data.stored import (
    READ_WHOLE_BELOW,
    SOFTWARE,
    Layout,
    Sink,
    Stored,
    held,
    mapped,
    write_rows,
)
from unetspec.pipeline.arrays import Array, Region

logging.getLogger("tifffile").addHandler(logging.NullHandler())
IMAGEJ_KEYS = (
    "spacing",
    "unit",
    "yunit",
    "zunit",
    "finterval",
    "tunit",
    "xorigin",
    "yorigin",
    "zorigin",
)
IMAGEJ_TYPES = (np.uint8, np.uint16, np.int16, np.float32)
RESOLUTION_UNITS = {2: "inch", 3: "cm"}
GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)


class Header(NamedTuple):
    dialect: str
    metadata: dict[str, Any]
    resolution: tuple[float, float] | None
    unit: int | None
    extra_tags: list[Any]


def read(path: Path) -> Stored:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        header = _header(file, page)
        axes = series.axes.replace("S", "C")
        if axes.count("C") > 1:
            raise BadFile(path, f"its axes {series.axes} hold channels twice")
        colours = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        details: dict[str, Any] = {
            # A plain stack does not say whether its pages are slices or channels.
            "axes": axes if "C" in axes or not {"Q", "I"} & set(axes) else None,
            "spacing": _spacing(header, axes),
            "palette": None
            if colours is None
            else (colours.T >> 8 * (colours.max() > 255)).astype(np.uint8),
            "has_alpha": page.extrasamples in ((1,), (2,)) and page.samplesperpixel in (2, 4),
            "is_prediction": page.software == SOFTWARE,
            "header": header,
        }
        if series.nbytes < READ_WHOLE_BELOW:
            return held(path, series.asarray(), **details)
        dtype = series.dtype.newbyteorder(file.byteorder)
        if series.dataoffset is not None:
            return Stored(
                path,
                series.shape,
                dtype,
                mapped(path, series.dataoffset, series.shape, dtype),
                **details,
            )
        sizes = dict(
            zip(
                "YX",
                (page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth),
                strict=True,
            )
        )
        chunks = tuple(sizes.get(axis, 1) for axis in axes)
        return Stored(path, series.shape, series.dtype, _by_chunk(path), chunks=chunks, **details)


def _by_chunk(path: Path) -> Callable[[Region], Array]:
    def read_region(region: Region) -> Array:
        import zarr

        with tifffile.imread(path, aszarr=True, series=0, level=0) as store:
            return np.asarray(zarr.open_array(store, mode="r")[region])

    return read_region


def _header(file: tifffile.TiffFile, page: tifffile.TiffPage) -> Header:
    resolution = page.resolution if "XResolution" in page.tags and all(page.resolution) else None
    tags = [
        (tag.code, tag.dtype, tag.count, tag.value, True)
        for tag in page.tags
        if tag.code in GEOTIFF_TAGS
    ]
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata or "").find(".//{*}Pixels")
        attributes = {} if pixels is None else pixels.attrib
        sizes = {
            k: v for k, v in attributes.items() if k.startswith(("PhysicalSize", "TimeIncrement"))
        }
        return Header("ome", sizes, resolution, page.resolutionunit, tags)
    known = file.imagej_metadata or {}
    metadata = {key: known[key] for key in IMAGEJ_KEYS if key in known}
    return Header(
        "imagej" if file.is_imagej else "", metadata, resolution, page.resolutionunit, tags
    )


def _spacing(header: Header, axes: str) -> tuple[float, ...] | None:
    if header.dialect == "ome":
        sizes = {axis: float(header.metadata.get(f"PhysicalSize{axis}", 0)) for axis in "XYZ"}
    elif header.dialect and header.resolution and "unit" in header.metadata:
        x, y = header.resolution
        sizes = {"X": 1 / x, "Y": 1 / y, "Z": float(header.metadata.get("spacing", 1))}
    else:
        return None
    return tuple(sizes.get(axis) or 1.0 for axis in axes) if sizes["X"] else None


class FileSink(Sink):
    """Uncompressed, so that blocks can be written in any order."""

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        if not 2 <= len(layout.shape) <= 4:
            raise BadFile(path, f"TIFF does not suit {len(layout.shape)}D values; use .npy")
        axes = (
            layout.axes
            if layout.axes in ("YX", "ZYX", "TYX", "TZYX")
            else "TZYX"[-len(layout.shape) :]
        )
        self.at = len(axes) - 2 if layout.channels > 1 and not layout.is_colour else None
        self.shape = layout.with_channels(layout.shape, layout.channels, self.at)
        named = "".join(
            layout.with_channels(tuple(axes), "S" if layout.is_colour else "C", self.at)
        )
        options = _options(path, layout, named)
        placed = tifffile.imwrite(
            self.partial, shape=self.shape, dtype=layout.dtype, returnoffset=True, **options
        )
        assert placed is not None
        self.offset = placed[0]

    def write(self, region: Region, block: Array) -> None:
        write_rows(
            self.partial, self.offset, self.shape, *self.layout.arranged(region, block, self.at)
        )


def _options(path: Path, layout: Layout, axes: str) -> dict[str, Any]:
    header = (
        layout.like.header
        if isinstance(layout.like.header, Header)
        else Header("", {}, None, None, [])
    )
    size = int(np.prod(layout.shape)) * layout.channels * layout.dtype.itemsize
    big = size > 2**32 - 2**25
    is_stack = set(axes) - set("YXS")
    imagej = header.dialect == "imagej" or (is_stack and not layout.spacing)
    imagej = imagej and header.dialect != "ome" and ".ome." not in path.name.lower()
    imagej = imagej and layout.dtype in IMAGEJ_TYPES and not big
    ome = not imagej and (header.dialect or is_stack or ".ome." in path.name.lower())
    metadata = {"axes": axes}
    if header.dialect == ("ome" if ome else "imagej"):
        metadata |= header.metadata
    elif ome and layout.spacing:
        spatial = (axis for axis in axes if axis not in "CS")
        metadata |= {
            f"PhysicalSize{a}": str(s)
            for a, s in zip(spatial, layout.spacing, strict=True)
            if a != "T"
        }
    elif imagej and header.unit in RESOLUTION_UNITS:
        metadata["unit"] = RESOLUTION_UNITS[header.unit]
    colormap = None
    if layout.palette is not None and not ome:
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(layout.palette)] = layout.palette.T.astype(np.uint16) * 257
    return {
        "imagej": bool(imagej),
        "ome": bool(ome),
        "bigtiff": big,
        "metadata": metadata,
        "photometric": "rgb"
        if layout.is_colour
        else "minisblack"
        if colormap is None
        else "palette",
        "colormap": colormap,
        "resolution": header.resolution,
        "resolutionunit": header.unit,
        "extratags": header.extra_tags,
        "software": SOFTWARE,
    }
