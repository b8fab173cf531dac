"""The values that label files hold, and the classes that they stand for."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from unetspec.pipeline.arrays import Array
from unetspec.pipeline.frozen import Frozen

MOST_CLASSES = 255
IGNORED = 255  # the class index of pixels that count for nothing

LabelKind = Literal["grey", "palette", "colour"]
Byte = Annotated[int, Field(ge=0, le=255)]


class Labels(Frozen):
    """Class i is `values[i]`, as the label files have it. A colour is 0xRRGGBB."""

    values: tuple[int, ...] = Field(min_length=2, max_length=MOST_CLASSES)
    kind: LabelKind = "grey"
    palette: tuple[tuple[Byte, Byte, Byte], ...] | None = Field(default=None, max_length=256)
    ignore: int | None = None
    guessed: bool = False  # an imported network's classes, simply counted from 0

    def name(self, value: int) -> str:
        return f"#{value:06x}" if self.kind == "colour" else str(value)

    def table(self) -> Array:
        """Each class as the label files have it, with a last axis of channels."""
        values = np.array(self.values)
        if self.kind == "colour":
            return np.stack([values >> shift & 255 for shift in (16, 8, 0)], -1).astype(np.uint8)
        kinds = (np.uint8, np.uint16, np.int16, np.int32, np.int64)
        dtype = next(
            k for k in kinds if np.iinfo(k).min <= values.min() and values.max() <= np.iinfo(k).max
        )
        return values.astype(dtype)[:, None]

    def values_of(self, classes: Array) -> Array:
        """Class indices as the label files have them, with a last axis of channels."""
        table = self.table()
        if table[0].nbytes > 1:
            return np.asarray(table[classes])
        return translated(classes, table[:, 0])[..., None]


def translated(values: Array, table: Array) -> Array:
    """`table[values]` for bytes, without widening them to indices first."""
    flat = bytearray(np.ascontiguousarray(values).data)
    full = table.tobytes().ljust(256, b"\0")
    return np.frombuffer(flat.translate(full), np.uint8).reshape(values.shape)
