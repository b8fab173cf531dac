"""Works out the arguments that a table leaves out, from the sizes and counts that it prints."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from unetspec.importers.draft import Unsupported, make_op
from unetspec.importers.tables.entries import Sizes
from unetspec.ir.arguments import on_axis
from unetspec.ir.ops.rules import OpError, Rules, Shape
from unetspec.ir.sizes import Size

Arguments = dict[str, Any]
USUAL_KERNELS = (3, 1, 2, 4, 5, 7, 9, 11, 6, 8)


def result_shape(kind: str, arguments: Arguments, inputs: Sequence[Sizes]) -> Sizes:
    op, shapes = (
        make_op(kind, arguments),
        [Shape(tuple(map(Size, own[:-1])), own[-1]) for own in inputs],
    )
    try:
        op.check_rank(shapes[0].rank)
        shape = op.infer(shapes, Rules())
    except OpError as error:
        raise Unsupported(str(error)) from None
    return (
        *(size.constant for size in shape.sizes),
        shape.channels * prod(size.constant for size in shape.flattened),
    )


def usual_window(kind: str, given: Arguments, torch: bool) -> Arguments:
    """What a reader would take for granted."""
    if kind != "conv":
        kernel = given.get("kernel", given.get("stride", 2))
        is_pool = kind != "conv_transpose"
        return {
            "kernel": kernel,
            "stride": kernel if is_pool else 2,
            "padding": "valid" if is_pool or kernel == 2 else "same",
        } | given
    kernel = given.get("kernel", 3)
    half = tuple(k // 2 for k in kernel) if isinstance(kernel, tuple) else kernel // 2
    return {
        "kernel": kernel,
        "stride": 1,
        "padding": half if torch and given.get("stride", 1) != 1 else "same",
    } | given


def _windows(
    kind: str, given: Arguments, ratio: int, torch: bool, flat: bool
) -> Iterator[Arguments]:
    """On one axis, the likeliest first. A pool may be `flat` on it if it shrinks another."""
    is_pool = kind.endswith("pool")
    strides = [given["stride"]] if "stride" in given else dict.fromkeys([ratio, 1, 2, 3, 4])
    for stride in strides:
        likely = (stride,) if is_pool or (kind == "conv_transpose" and stride > 1) else ()
        usual = [
            k
            for k in dict.fromkeys([*likely, *USUAL_KERNELS])
            if not is_pool or 1 < k <= stride + 1 or k == stride == ratio == flat
        ]
        for kernel in [given["kernel"]] if "kernel" in given else usual:
            words: list[Any] = (
                ["valid", "same"] if is_pool or kernel == stride else ["same", "valid"]
            )
            numbers: list[Any] = sorted(
                range(1, min(kernel, 16)), key=lambda n: abs(n - (kernel - 1) // 2)
            )
            paddings = ["valid", *numbers, "same"] if torch and stride > 1 else [*words, *numbers]
            for padding in [given["padding"]] if "padding" in given else paddings:
                window = {"kernel": kernel, "stride": stride, "padding": padding}
                yield window
                if (
                    is_pool
                    and padding != "same"
                    and "ceil" not in given
                    and (torch or "padding" in given)
                ):
                    yield window | {"ceil": True}
                if (
                    kind == "conv_transpose"
                    and not isinstance(padding, str)
                    and "output_padding" not in given
                ):
                    yield from (
                        window | {"output_padding": extra} for extra in range(1, min(stride, 8))
                    )


def fitting_window(
    kind: str, given: Arguments, source: Sizes, wanted: Sizes, torch: bool
) -> Arguments | None:
    """A window that turns the spatial sizes `source` into `wanted`."""
    rest = {
        key: value for key, value in given.items() if key in ("dilation", "ceil", "output_padding")
    }
    rest |= {} if kind.endswith("pool") else {"filters": 1}
    options = []
    for axis, (size, goal) in enumerate(zip(source, wanted, strict=True)):
        own = {
            key: value[axis] if isinstance(value, tuple) else value
            for key, value in (given | rest).items()
        }
        fixed = {key: own[key] for key in rest}
        ratio = max(round(max(size, goal) / max(min(size, goal), 1)), 1)
        options.append(
            [
                w
                for w in _windows(kind, own, ratio, torch, source != wanted)
                if _gives(kind, fixed | w, size) == goal
            ][:12]
        )
    # One word pads all axes, and what suits them all alike is likelier than a mixture.
    alike = (
        (window,) * len(options) for window in options[0] if all(window in own for own in options)
    )
    for windows in (*alike, *product(*options)):
        words = {
            (w["padding"] if isinstance(w["padding"], str) else "", w.get("ceil")) for w in windows
        }
        if len(words) == 1:
            keys = dict.fromkeys(key for window in windows for key in window)
            return {
                key: _joined([window.get(key, 0) for window in windows]) for key in keys
            } | given
    return None


def _joined(values: list[Any]) -> Any:
    return (
        values[0] if len(set(values)) == 1 and not isinstance(values[0], tuple) else tuple(values)
    )


def _gives(kind: str, arguments: Arguments, size: int) -> int | None:
    own = {key: (value,) if isinstance(value, tuple) else value for key, value in arguments.items()}
    try:
        return result_shape(kind, own, [(size, 1)])[0]
    except Unsupported:
        return None


def explanations(
    count: int, given: Arguments, channels: int, rank: int, normed: bool
) -> Iterator[tuple[Arguments, int]]:
    """Each kernel, bias and grouping with this count, and the norm's part of the count."""
    filters = given["filters"]
    groupings = [given["groups"]] if "groups" in given else [1, channels]
    for groups, norm, bias in product(
        groupings,
        (2, 4, 0) if normed else (0,),
        [given["bias"]] if "bias" in given else [True, False],
    ):
        taps, rest = divmod(
            count - filters * (norm + (str(bias).lower() == "true")),
            max(filters * (channels // groups), 1),
        )
        if rest or taps < 1 or filters % groups:
            continue
        kernels = (
            [given["kernel"]]
            if "kernel" in given
            else [round(taps ** (1 / max(rank, 1))), *([(1, 3, 3)] * (rank == 3))]
        )
        for kernel in kernels:
            if (not isinstance(kernel, tuple) or len(kernel) == rank) and prod(
                on_axis(kernel, axis) for axis in range(rank)
            ) == taps:
                yield {"kernel": kernel, "bias": bias, "groups": groups}, norm * filters
