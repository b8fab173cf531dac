"""Adds one entry's layers to the network."""

from unetspec.importers.draft import Layer
from unetspec.importers.tables.context import COLUMN_KEYS, MERGES, VECTORS, Context
from unetspec.importers.tables.entries import (
    NotUnderstood,
    Sizes,
    Step,
)
from unetspec.importers.tables.geometry import Arguments, usual_window
from unetspec.importers.tables.layout import Claimed, settle_numbers
from unetspec.importers.tables.unlisted import add_hidden_functions, add_input
from unetspec.importers.tables.weighted import add_dense, add_windowed
from unetspec.ir.arguments import on_axis
from unetspec.ir.ops import FUSED_FAMILIES, OPS
from unetspec.ir.ops.window import split

WINDOWED = ("conv", "conv_transpose", "max_pool", "avg_pool")
RESIZING = (*WINDOWED, "upsample", "resize", "crop", "pad", "pixel_shuffle", "max_unpool")


def add_entry(line: Context, given: Sizes | None) -> None:
    entry, network = line.entry, line.network
    for step in entry.steps:
        settle_numbers(entry, step, line.layout.rank)
    for sentence in entry.guesses:
        line.guess(sentence)
    if entry.steps[0].kind == "input" or not network.shapes:
        add_input(line, given if not network.shapes else None)
    steps = [step for step in entry.steps if step.kind not in ("input", "identity")]
    start = len(network.draft.layers)
    line.others = [
        network.named(name) for name in (*entry.sources[1:], *entry.skips) if name != "?"
    ]
    if entry.sources and steps:
        network.above = network.named(entry.sources[0])
    if (
        steps
        and (line.others or entry.skips)
        and not any(s.kind in (*MERGES, "max_unpool", "crop", "pad", "resize") for s in steps)
    ):
        grows = steps[0].kind in ("conv_transpose", "upsample") and len(entry.sources) <= 1
        steps.insert(len(steps) if grows else 0, Step("concat", hints={"guessed"}))
    if line.torch and entry.input and steps and steps[0].kind != "dense" and len(line.shape) > 1:
        add_hidden_functions(line, line.layout.claimed(entry.input))
    if not entry.repeat:
        raise NotUnderstood("it is repeated 0 times")
    for round_ in range(entry.repeat):
        for at, step in enumerate(steps):
            later = {other.kind for other in steps[at + 1 :]}
            sizes = _sizes_after(line, step, steps[at + 1 :])
            channels = (
                None
                if later & {"concat", "dense", "flatten"} - {step.kind}
                else line.claim.channels
            )
            line.rounds_left = (
                entry.repeat - round_ + sum(other.kind == step.kind for other in steps[at + 1 :])
            )
            _step(line, step, Claimed(sizes, channels, line.claim.relative), round_)
    _record(line, list(network.draft.layers.values())[start:])
    network.labels |= dict.fromkeys(entry.labels, network.above)


def _sizes_after(line: Context, step: Step, later: list[Step]) -> Sizes | None:
    """What the line's printed size says of one of its earlier layers."""
    resizing = [
        other for other in later if other.kind in (*RESIZING, *VECTORS) and other.kind != step.kind
    ]
    if not (resizing and line.claim.sizes):
        return None if resizing else line.claim.sizes
    if len(resizing) > 1 or resizing[0].kind not in ("max_pool", "avg_pool"):
        return None
    pool = usual_window("max_pool", resizing[0].arguments, line.torch)
    return tuple(
        (n - 1) * on_axis(pool["stride"], axis) + on_axis(pool["kernel"], axis)
        for axis, n in enumerate(line.claim.sizes)
    )


def _step(line: Context, step: Step, claim: Claimed, round_: int) -> None:
    kind, network, own = step.kind or "", line.network, dict(step.arguments)
    if kind in MERGES:
        if "guessed" in step.hints:
            kind = "add" if claim.channels == line.shape[-1] else kind
            line.guess(f"the skip is joined by `{kind}`")
        named = (
            line.others
            if len(line.entry.skips) > 1 and not line.entry.sources
            else [network.above, *line.others]
        )
        inputs = (
            named
            if len(named) > 1
            else [network.above, network.partner(line.entry, kind, claim.channels)]
        )
        own = {key: value for key, value in own.items() if key == "fit"} | (
            {"fit": "crop"} if "crop" in step.hints else {}
        )
        network.merge(line.entry, kind, inputs, **own)
    elif (
        kind == "avg_pool"
        and ("adaptive" in step.hints or not (own.keys() & {"kernel", "stride"} or claim.sizes))
        and max(claim.sizes or (1,)) == 1
    ):
        if "adaptive" not in step.hints:
            line.guess("an average pool of no stated size covers the whole image")
        line.add("global_avg_pool", keep_axes=bool(claim.sizes))
    elif kind in WINDOWED:
        add_windowed(line, step, own, claim, round_)
    elif kind == "dense":
        add_dense(line, step, own, claim)
    elif kind == "activation":
        line.add("relu").expect["open"] = True
    else:
        fields = OPS[kind].model_fields
        own = {key: value for key, value in own.items() if key in fields or key not in COLUMN_KEYS}
        for key in own.keys() & {"like", "indices"}:
            own[key] = network.named(own[key])
        line.add(kind, **_missing(line, step, own, claim) | own)


def _missing(line: Context, step: Step, own: Arguments, claim: Claimed) -> Arguments:
    """For the ops without a window."""
    kind, sizes, network = step.kind or "", line.shape[:-1], line.network
    found: Arguments = (
        {"spatial": True}
        if "spatial" in step.hints
        else dict(zip(["mode"], step.hints & {"linear", "reflect"}, strict=False))
    )
    guessed: Arguments = {}
    if kind in ("upsample", "pixel_shuffle") and "factor" not in own:
        guessed["factor"] = (
            tuple(max(round(b / a), 1) for a, b in zip(sizes, claim.sizes, strict=True))
            if claim.sizes
            else 2
        )
    if kind == "upsample" and "mode" not in own | found:
        guessed["mode"] = "nearest"
    if kind in ("crop", "pad", "resize") and not own.keys() & {"like", "amount", "size"}:
        if line.others or (not claim.sizes and network.skipped):
            guessed["like"] = line.others[0] if line.others else network.skipped
        elif not claim.sizes:
            raise NotUnderstood("it gives neither an amount nor the size that results")
        else:
            spare = [abs(a - b) for a, b in zip(sizes, claim.sizes, strict=True)]
            guessed |= (
                {"size": claim.sizes}
                if kind == "resize"
                else {"amount": tuple(split(n) for n in spare)}
            )
    if kind == "max_unpool" and "indices" not in own:
        pools = [
            one.name
            for one in network.draft.layers.values()
            if one.kind == "max_pool" and network.shapes[one.name] == line.shape
        ]
        if not (line.others or pools):
            raise NotUnderstood("no pool above it has its shape")
        guessed["indices"] = (line.others or pools)[-1]
    if kind == "reshape" and "shape" not in own and claim.channels:
        found["shape"] = (*(claim.sizes or ()), claim.channels)
    if (
        kind.startswith("global")
        and claim.sizes is not None
        and line.entry.output
        and len(line.entry.output.values) > 1
    ):
        found["keep_axes"] = True
    if kind.endswith("_norm") and line.count == 0 and line.table.framework:
        found["affine"] = False
    usual = {
        "dropout": ("rate", 0.5),
        "leaky_relu": ("slope", 0.01 if line.torch else 0.3 if line.table.framework else 0.2),
        "group_norm": ("groups", next(n for n in (8, 4, 2, 1) if line.shape[-1] % n == 0)),
    }
    guessed |= dict([usual[kind]]) if kind in usual and usual[kind][0] not in own else {}
    line.say(kind, guessed)
    return found | guessed


def _record(line: Context, layers: list[Layer]) -> None:
    if not layers:
        return
    claim, shape = line.claim, line.shape
    if claim.sizes or claim.channels:
        sizes = ["any"] * len(claim.sizes or ()) if claim.relative else claim.sizes or ()
        ones = [1] * (len(shape) - 1) if not claim.sizes and max(shape[:-1], default=0) == 1 else []
        layers[-1].expect["output"] = [*ones, *sizes, claim.channels or shape[-1]]
        line.network.printed[layers[-1].name] = claim.sizes or ()
    if line.count is None:
        return
    kinds = {layer.kind for layer in layers}
    if kinds == {"batch_norm"} and line.count == 4 * shape[-1]:
        line.count //= 2  # Keras counts the running statistics too
    if kinds == {"prelu"} and line.count != shape[-1]:
        line.table.totals = {}
        line.guess("PReLU has one slope for each channel, so the printed counts do not hold for it")
    elif (
        len({layer.kind for layer in layers if OPS[layer.kind].fuses}) < 2
        and sum(OPS[layer.kind].fuses for layer in layers) <= line.entry.repeat
    ):
        weighted = [
            layer
            for layer in layers
            if OPS[layer.kind].fuses or layer.kind in (*FUSED_FAMILIES["norm"], "prelu")
        ]
        for layer in weighted:
            layer.expect |= {
                "parameters": line.count if layer is weighted[0] else 0,
                "line": line.entry.line,
                "of": len(weighted),
            }
