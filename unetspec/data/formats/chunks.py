"""What the chunked formats, HDF5 and Zarr, have in common."""

from unetspec.data.stored import Layout

CHUNK_VALUES = 2**20
GEOMETRY_KEYS = ("element_size_um", "resolution", "spacing", "voxel_size", "offset")


def chunk_shape(layout: Layout) -> tuple[int, ...]:
    """Chunks that no two blocks share, so that blocks can be written side by side."""
    long_axes = sum(block > 1 for block in layout.block) or 1
    longest = round(CHUNK_VALUES ** (1 / long_axes))
    chunks = []
    for block, size in zip(layout.block, layout.shape, strict=True):
        if block >= size:
            chunks.append(min(size, longest))
        else:
            divisor = next(n for n in range(min(block, longest), 0, -1) if block % n == 0)
            chunks.append(divisor if 8 * divisor >= min(block, longest) else block)
    return tuple(chunks)
