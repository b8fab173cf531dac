"""Says a layer's padding in the plainest words that mean exactly the same."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unetspec.importers.draft import Unsupported, make_op
from unetspec.ir.ops import Convolution, ConvTranspose, Pool

Pairs = Sequence[tuple[int, int]]


def _windowed(kind: str, arguments: Mapping[str, Any]) -> Convolution | Pool:
    op = make_op(kind, arguments)
    assert isinstance(op, Convolution | Pool)
    return op


def sides_of(kind: str, arguments: Mapping[str, Any], rank: int) -> Pairs | None:
    """What is added around the input, or cut from a transposed result. None if that varies."""
    op = _windowed(kind, arguments)
    if isinstance(op, ConvTranspose):
        return [op.trim(axis) for axis in range(rank)]
    windows = [op.window(axis) for axis in range(rank)]
    sides = [(w.padding[0], w.padding[1] + w.overhang) for w in windows if w.padding]
    return sides if len(sides) == rank else None


def padding_for(kind: str, arguments: Mapping[str, Any], sides: Pairs) -> dict[str, Any]:
    for candidate in _candidates(kind, _windowed(kind, arguments), sides):
        if sides_of(kind, {**arguments, **candidate}, len(sides)) == list(sides):
            return candidate
    raise Unsupported(f"no row has its padding of {[list(pair) for pair in sides]}")


def _candidates(kind: str, op: Convolution | Pool, sides: Pairs) -> Iterator[dict[str, Any]]:
    before = tuple(pair[0] for pair in sides)
    # Where both words fit, as for a kernel of 1, `valid` needs no writing.
    yield {"padding": "valid"}
    if kind != "avg_pool":
        yield {"padding": "same"}
    if min(before) < 0:
        return
    if kind == "max_pool":
        yield {"padding": before}
        yield {"padding": before if any(before) else "valid", "ceil": True}
    if kind == "conv_transpose":
        extra = tuple(
            b - a if 0 <= b - a < op.window(axis).stride else max(-a, 0)
            for axis, (b, a) in enumerate(sides)
        )
        padded = tuple((b, a + e) for (b, a), e in zip(sides, extra, strict=True))
        yield {"padding": padded, "output_padding": extra}
    elif min(pair[1] for pair in sides) >= 0:
        yield {"padding": tuple(sides)}
