"""NumPy's own format."""

from pathlib import Path

import numpy as np

from unetspec.data.stored import Layout, Sink, Stored, mapped, write_rows
from unetspec.pipeline.arrays import Array, Region


def read(path: Path) -> Stored:
    array = np.lib.format.open_memmap(path, "r")
    order = "C" if array.flags.c_contiguous else "F"
    return Stored(
        path, array.shape, array.dtype, mapped(path, array.offset, array.shape, array.dtype, order)
    )


class FileSink(Sink):
    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        self.shape = layout.with_channels(layout.shape, layout.channels)
        self.offset = np.lib.format.open_memmap(self.partial, "w+", layout.dtype, self.shape).offset

    def write(self, region: Region, block: Array) -> None:
        write_rows(self.partial, self.offset, self.shape, *self.layout.arranged(region, block))
