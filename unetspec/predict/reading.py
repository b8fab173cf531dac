"""From a region of a file to the network's input, on the device."""

import numpy as np

from unetspec.data.image import Image
from unetspec.pipeline.arrays import ArrayOps, Region, Tensor
from unetspec.pipeline.intensity import DEVICE_TYPES, Scaling, centred
from unetspec.pipeline.padding import mirrored_window, pad_mirrored


def read_tiles(xp: ArrayOps, image: Image, region: Region, rank: int, scaling: Scaling) -> Tensor:
    """A batch of one tile for each slice. The pixels travel in their own type, and unpadded."""
    pixels = image.read(mirrored_window(region, image.shape))
    if image.dtype in DEVICE_TYPES:
        pixels = np.asarray(pixels, image.dtype, order="C")
    else:
        pixels, scaling = centred(pixels, scaling.offset), scaling.after_centring(scaling.offset)
    padded = pad_mirrored(xp, xp.upload(pixels), region, image.shape)
    tiles = scaling.on(xp).apply(xp.cast(padded, "float32"))
    return xp.reshape(tiles, (-1, *tiles.shape[-rank - 1 :]))
