"""PNG, JPEG and BMP, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from unetspec.data.formats import BadFile
from unetspec.data.stored import SOFTWARE, Layout, Stored, WholeSink, held
from unetspec.hardware import free_memory

# Slides are far beyond Pillow's own limit; `read` measures a file against free memory instead.
Image.MAX_IMAGE_PIXELS = None
PNG_DEPTH_BYTE = 24


def read(path: Path) -> Stored:
    with Image.open(path, formats=("PNG", "JPEG", "BMP")) as picture:
        if 2 * picture.width * picture.height * len(picture.getbands()) > free_memory():
            raise BadFile(path, f"{picture.height}×{picture.width} pixels do not fit in memory")
        ours, palette = picture.info.get("Software") == SOFTWARE, None
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and _depth(path) == 16:
            import imagecodecs  # Pillow would drop the low byte

            array = imagecodecs.png_decode(path.read_bytes())
        else:
            ImageOps.exif_transpose(picture, in_place=True)
            plain = {"1": "L", "CMYK": "RGB", "YCbCr": "RGB"}.get(picture.mode)
            array = np.asarray(picture.convert(plain) if plain else picture)
            if picture.mode == "P":
                palette = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
    alpha = array.ndim == 3 and array.shape[2] in (2, 4)
    return held(
        path, array, axes="YXC"[: array.ndim], palette=palette, has_alpha=alpha, is_prediction=ours
    )


def _depth(path: Path) -> int:
    with path.open("rb") as file:
        return file.read(PNG_DEPTH_BYTE + 1)[-1]


class FileSink(WholeSink):
    def __init__(self, path: Path, layout: Layout) -> None:
        if path.suffix.lower() != ".png":
            raise BadFile(path, "results are not written in this format; use .png or .tif")
        if len(layout.shape) != 2 or layout.dtype not in (np.uint8, np.uint16):
            raise BadFile(
                path, f"PNG cannot hold {len(layout.shape)}D {layout.dtype} values; use .tif"
            )
        super().__init__(path, layout)

    def commit(self) -> None:
        picture = Image.fromarray(self.array)
        if self.layout.palette is not None:
            picture.putpalette(self.layout.palette.tobytes())
        notes = PngImagePlugin.PngInfo()
        notes.add_text("Software", SOFTWARE)
        picture.save(self.partial, pnginfo=notes, compress_level=3)
        super().commit()
