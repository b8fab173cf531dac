"""What a network has although its table has no line for it: the input, and hidden functions."""

from unetspec.diagnostics import shape_text
from unetspec.importers.tables.context import Context
from unetspec.importers.tables.entries import (
    STAND_IN_SIZE,
    Sizes,
)
from unetspec.importers.tables.geometry import explanations
from unetspec.importers.tables.layout import Claimed
from unetspec.ir.arguments import on_axis
from unetspec.ir.ops.window import split


def add_input(line: Context, given: Sizes | None) -> None:
    entry, first = line.entry, line.entry.steps[0]
    is_stated = first.kind == "input"
    own = (
        line.claim
        if is_stated and (entry.output or not entry.input)
        else line.layout.claimed(entry.input)
    )
    sizes, channels = (
        own.sizes,
        own.channels or first.arguments.get("filters" if is_stated else "channels_in"),
    )
    if given is None and sizes is None and line.claim.sizes:
        stride = first.arguments.get("stride", 1) if first.kind == "conv" else 1
        shrunk = first.arguments.get("padding") in ("valid", 0)
        spare = [
            on_axis(first.arguments.get("kernel", 3), a) - on_axis(stride, a) if shrunk else 0
            for a in range(len(line.claim.sizes))
        ]
        sizes, own = (
            tuple(n * on_axis(stride, a) + spare[a] for a, n in enumerate(line.claim.sizes)),
            line.claim,
        )
        line.guess(f"the input's size is {shape_text(sizes)}; --input gives another")
    if given is None and channels is None:
        known = {
            **first.arguments,
            "filters": first.arguments.get("filters", line.claim.channels),
            "groups": 1,
        }
        fitting = (
            n
            for n in (1, 3, 2, *range(4, 4097))
            if line.count
            and known["filters"]
            and any(
                explanations(
                    line.count,
                    known,
                    n,
                    line.layout.rank * (first.kind != "dense"),
                    bool(entry.steps[1:]),
                )
            )
        )
        channels = next(fitting, 1)
        line.guess(
            f"the input has {channels} channel{'s' * (channels > 1)}; --input gives another number"
        )
    shape = given or (
        *(sizes if sizes is not None else (STAND_IN_SIZE,) * line.layout.rank),
        channels or 1,
    )
    line.network.add_input(
        (entry.name if is_stated else None) or "image",
        shape,
        not given and (sizes is None or own.relative),
    )


def add_hidden_functions(line: Context, printed: Claimed) -> None:
    """Where a module's printed input is not the output of the one above."""
    if printed.sizes:
        _add_hidden_resizing(line, printed.sizes)
    if printed.channels != line.shape[-1] and line.network.skipped:
        add_hidden_skip(line, printed.channels)


def _add_hidden_resizing(line: Context, sizes: Sizes) -> None:
    pairs = list(zip(line.shape[:-1], sizes, strict=True))
    if all(a // 2 == b for a, b in pairs):
        layer = line.add("max_pool", kernel=2)
    elif all(2 * a == b for a, b in pairs):
        layer = line.add("upsample", factor=2)
    elif sizes != line.shape[:-1] and all(0 <= a - b <= 2 for a, b in pairs):
        layer = line.add("crop", amount=tuple(split(a - b) for a, b in pairs))
    else:
        return
    line.guess(f"a `{layer.kind}` that is not listed gives it its input's size")


def add_hidden_skip(line: Context, channels: int | None) -> None:
    network = line.network
    line.guess("its input has more channels than the line above gives, so it reads a skip too")
    network.merge(
        line.entry, "concat", [network.above, network.partner(line.entry, "concat", channels)]
    )
