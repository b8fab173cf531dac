"""NIfTI, through nibabel."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from unetspec.data.formats import BadFile
from unetspec.data.stored import READ_WHOLE_BELOW, SOFTWARE, Layout, Stored, WholeSink, held

AXES = {1: "X", 2: "XY", 3: "XYZ", 4: "XYZC", 5: "XYZTC"}


def read(path: Path) -> Stored:
    image: Any = nibabel.load(path, mmap=False)
    proxy = image.dataobj
    details = {
        "axes": AXES[proxy.ndim],
        "spacing": tuple(float(zoom) or 1.0 for zoom in image.header.get_zooms()),
        "affine": image.affine,
        "is_prediction": image.header["descrip"] == SOFTWARE.encode(),
        "header": image.header,
    }
    # A gzip stream has no random access.
    if (
        path.suffix.lower() == ".gz"
        or np.prod(proxy.shape) * proxy.dtype.itemsize < READ_WHOLE_BELOW
    ):
        return held(path, np.asarray(proxy), **details)
    return Stored(
        path, proxy.shape, proxy[(slice(1),) * proxy.ndim].dtype, proxy.__getitem__, **details
    )


class FileSink(WholeSink):
    def __init__(self, path: Path, layout: Layout) -> None:
        if layout.is_colour:
            raise BadFile(path, "colour labels are not written as NIfTI; use .png or .tif")
        super().__init__(path, layout)

    def commit(self) -> None:
        layout, array = self.layout, self.array
        like: Any = layout.like.header
        rank = len(layout.shape)
        if layout.channels > 1:
            array = array.reshape(*layout.shape, *[1] * (3 - rank), layout.channels)
        image: Any
        if isinstance(like, nibabel.Nifti1Header):
            header: Any = like.copy()
            header.extensions.clear()
            header["cal_min"] = header["cal_max"] = header["intent_code"] = 0
            kind: Any = (
                nibabel.Nifti2Image
                if isinstance(like, nibabel.Nifti2Header)
                else nibabel.Nifti1Image
            )
            image = kind(array, layout.like.affine, header, dtype=array.dtype)
        else:
            spacing = [*(layout.spacing or ())[:3], 1, 1, 1][:3]
            kind = nibabel.Nifti2Image if max(array.shape) > 32767 else nibabel.Nifti1Image
            image = kind(array, np.diag([*spacing, 1]))
        image.header["descrip"] = SOFTWARE
        nibabel.save(image, self.partial)
        super().commit()
