"""Convolutions, pools and dense layers, whose arguments follow from sizes and counts."""

from math import prod

from unetspec.diagnostics import shape_text
from unetspec.importers.tables.context import COLUMN_KEYS, Context
from unetspec.importers.tables.entries import (
    NotUnderstood,
    Step,
)
from unetspec.importers.tables.geometry import Arguments, explanations, fitting_window, usual_window
from unetspec.importers.tables.layout import Claimed
from unetspec.importers.tables.unlisted import add_hidden_skip
from unetspec.ir.ops import FUSED_FAMILIES, OPS


def _width(line: Context, step: Step, own: Arguments, claim: Claimed) -> int:
    if width := own.get("filters", own.get("units")) or claim.channels:
        return int(width)
    if "depthwise" in step.hints:
        return line.shape[-1]
    if "classes" not in step.hints:
        raise NotUnderstood("it does not say how many filters or units it has")
    line.guess("there are 2 classes")
    return 2


def _explained(line: Context, own: Arguments, rank: int, channels: int) -> Arguments | None:
    """What the printed count says of a line's one layer with weights."""
    weighted = [
        step for step in line.entry.steps if step.kind in ("conv", "conv_transpose", "dense")
    ]
    if not line.count or len(weighted) > 1 or line.entry.repeat > 1:
        return None
    normed = any(
        (step.kind in FUSED_FAMILIES["norm"] and step.arguments.get("affine") != "false")
        or "block" in step.hints
        for step in line.entry.steps
    )
    slopes = own["filters"] * any(step.kind == "prelu" for step in line.entry.steps)
    for counted in dict.fromkeys([slopes, 0]):
        for found, of_norm in explanations(line.count - counted, own, channels, rank, normed):
            # A claim counts what is learned, whatever the table's own convention.
            line.count += 2 * own["filters"] * normed - of_norm + slopes - counted
            return found
    return None


def add_dense(line: Context, step: Step, own: Arguments, claim: Claimed) -> None:
    units = _width(line, step, own, claim)
    known = {"filters": units, "groups": 1, "kernel": 1} | {
        key: own[key] for key in own.keys() & {"bias"}
    }
    found = None
    if len(line.shape) > 1 and not claim.sizes:
        found = _explained(line, known, 0, line.shape[-1]) if prod(line.shape[:-1]) > 1 else None
        if not found and None in next(reversed(line.network.draft.inputs.values())):
            raise NotUnderstood("a dense layer needs the input's size; give it with --input")
        line.network.add(
            line.entry, "global_avg_pool" if found else "flatten", [line.network.above]
        )
        line.guess(f"its input is {'averaged over the image' if found else 'flattened'}")
    found = found or _explained(line, known, 0, line.shape[-1]) or {}
    rest = {key: value for key, value in own.items() if key not in COLUMN_KEYS or key == "bias"}
    line.add("dense", **{"bias": found.get("bias", True)} | rest | {"units": units})


def add_windowed(line: Context, step: Step, own: Arguments, claim: Claimed, round_: int) -> None:
    kind, network, rank = step.kind or "", line.network, line.layout.rank
    if len(line.shape) != rank + 1:
        raise NotUnderstood(
            f"its input is {shape_text(line.shape)}, which has not the "
            f"network's {rank} spatial axes"
        )
    expected = own.pop("channels_in", None) or line.layout.claimed(line.entry.input).channels
    if round_ and kind == "conv" and own.get("stride", 1) not in (1, (1,) * rank):
        own["stride"] = 1
        line.guess("only the first of the repeated layers has the stride")
    stated = set(own)
    if kind.endswith("pool"):
        own = {key: value for key, value in own.items() if key in OPS[kind].model_fields}
        if "guessed" in step.hints:
            line.guess("a pool takes the maximum")
    else:
        own["filters"] = _width(line, step, own, claim)
        own |= (
            {"groups": line.shape[-1]}
            if "depthwise" in step.hints
            else {"kernel": 1}
            if "pointwise" in step.hints
            else {}
        )
        own |= _from_the_count(
            line, step, own, expected if step is line.entry.main and not round_ else None
        )
    if "strided" in step.hints and not claim.sizes:
        own.setdefault("stride", 2)
    own = _window(line, kind, own, claim)
    quiet = {
        "stride": (1, own["kernel"]) if kind.endswith("pool") else (1,),
        "padding": ("valid",)
        if kind.endswith("pool") or own["kernel"] in (1, (1,) * rank, own["stride"])
        else (),
        "bias": (True,),
        "groups": (1,),
    }
    line.say(
        kind,
        {
            key: value
            for key, value in own.items()
            if key not in (*stated, "filters") and value not in quiet.get(key, ())
        },
    )
    if kind == "conv_transpose" and own.pop("groups", 1) != 1:
        raise NotUnderstood("a transposed convolution has no groups")
    if "separable" in step.hints:
        line.add(kind, **own | {"filters": line.shape[-1], "groups": line.shape[-1], "bias": False})
        own = {"filters": own["filters"], "kernel": 1, "bias": own.get("bias", True)}
    line.add(kind, **own)
    if "block" in step.hints and not any(
        other.kind in (*FUSED_FAMILIES["norm"], *FUSED_FAMILIES["activation"])
        for other in line.entry.steps
    ):
        line.guess("a convolutional block is convolution, batch norm and ReLU")
        line.add("batch_norm")
        line.add("relu")
    network.printed |= {network.above: claim.sizes} if claim.sizes else {}


def _from_the_count(line: Context, step: Step, own: Arguments, expected: int | None) -> Arguments:
    """A count, or a printed input, that the line above cannot explain shows a hidden skip."""
    network, rank, channels = line.network, line.layout.rank, line.shape[-1]
    own = own | ({"groups": 1} if step.kind == "conv_transpose" else {})
    if "separable" in step.hints:
        return {"bias": line.count != channels * (own["filters"] + 3**rank)} if line.count else {}
    joined = channels + network.shapes[network.skipped][-1] if network.skipped else None
    found = _explained(line, own | {"groups": own.get("groups", 1)}, rank, channels)
    if (
        joined
        and not found
        and (expected == joined or (found := _explained(line, own | {"groups": 1}, rank, joined)))
    ):
        add_hidden_skip(line, joined)
        channels = joined
    return found or _explained(line, own, rank, channels) or {}


def _window(line: Context, kind: str, own: Arguments, claim: Claimed) -> Arguments:
    sizes = line.shape[:-1]
    if claim.sizes and len(claim.sizes) == len(sizes):
        if line.rounds_left > 1 and claim.sizes != sizes:
            # Equal layers share a small loss evenly; a large one is the first's stride.
            shares = [
                divmod(a - b, line.rounds_left) for a, b in zip(sizes, claim.sizes, strict=True)
            ]
            if all(
                not rest and 0 < share <= 10 and a < 1.5 * b
                for (share, rest), a, b in zip(shares, sizes, claim.sizes, strict=True)
            ):
                claim = claim._replace(
                    sizes=tuple(a - share for a, (share, _) in zip(sizes, shares, strict=True))
                )
        for source in dict.fromkeys([sizes, line.network.printed.get(line.network.above, sizes)]):
            if found := fitting_window(kind, own, source, claim.sizes or (), line.torch):
                return found
    return usual_window(kind, own, line.torch)
