"""RGB pictures as PNG files."""

import io
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw

from unetspec.pipeline.arrays import Array


def png(picture: Array | Image.Image) -> bytes:
    buffer = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(buffer, "PNG")
    return buffer.getvalue()


def contact_sheet(rows: Sequence[Mapping[str, Array]], side: int = 256) -> bytes:
    """Square pictures in a grid, under their keys as headings."""
    gap, top = 8, 32
    sheet = Image.new(
        "RGB", (len(rows[0]) * (side + gap) + gap, len(rows) * (side + gap) + top), "white"
    )
    for column, heading in enumerate(rows[0]):
        left = gap + column * (side + gap)
        ImageDraw.Draw(sheet).text((left, 6), heading, "black", font_size=18)
        for index, row in enumerate(rows):
            picture = Image.fromarray(row[heading]).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(picture, (left, top + index * (side + gap)))
    return png(sheet)
