"""Rewrites that leave a draft's function as it is, and its layers as a person would list them."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from unetspec.importers.builder import SCALE_AND_SHIFT, number
from unetspec.importers.draft import Draft, Layer, Unsupported
from unetspec.importers.padding import padding_for, sides_of
from unetspec.ir.ops import OPS, Linear, Norm
from unetspec.ir.ops.rules import Shape

EPSILON = 2**-10  # with a variance of 1 less this, a batch norm divides by exactly 1


def simplify(draft: Draft, shapes: Mapping[str, Shape]) -> None:
    _drop_unused(draft)
    _join_neighbours(draft, lambda a, b: _join_scalings(a, b, shapes[b.name].channels))
    _join_neighbours(draft, _join_crop)
    for layer in draft.layers.values():
        if layer.kind == SCALE_AND_SHIFT:
            _as_a_row(layer, shapes[layer.name].channels)
    _crop_in_merges(draft)
    follow_branches(draft)


def _drop_unused(draft: Draft) -> None:
    used = set(draft.outputs)
    for layer in reversed(draft.layers.values()):
        used.update(layer.reads if layer.name in used else ())
    draft.layers = {name: layer for name, layer in draft.layers.items() if name in used}


def _join_neighbours(draft: Draft, join: Callable[[Layer, Layer], bool]) -> None:
    """`join` has a layer take over the work of its only reader, if it can."""
    readers, gone = draft.readers(), dict[str, str]()
    for layer in draft.layers.values():
        source = layer.inputs[0]
        before = draft.layers.get(gone.get(source, source))
        if before and readers[source] == 1 and join(before, layer):
            gone[layer.name] = before.name
    draft.replace(gone)


def _join_scalings(before: Layer, layer: Layer, channels: int) -> bool:
    if layer.kind != SCALE_AND_SHIFT:
        return False
    scale, shift, own = layer.weights["scale"], layer.weights["shift"], before.weights
    if before.kind == SCALE_AND_SHIFT:
        before.weights = {"scale": own["scale"] * scale, "shift": own["shift"] * scale + shift}
        return True
    if max(scale.size, shift.size) < channels:
        return False
    zeros = np.zeros(channels, np.float32)
    if issubclass(OPS[before.kind], Norm) and (own or before.arguments.get("affine") is False):
        before.arguments["affine"], factor = True, scale + zeros
    elif issubclass(OPS[before.kind], Linear) and own:
        before.arguments["bias"] = True
        factor = scale.reshape(
            -1, *[1] * (own["weight"].ndim - 1 - (before.kind == "conv_transpose"))
        )
    else:
        return False
    own["weight"] = own.get("weight", 1) * factor
    own["bias"] = own.get("bias", zeros) * scale + shift
    return True


def _join_crop(before: Layer, layer: Layer) -> bool:
    amounts = layer.arguments.get("amount")
    if (before.kind, layer.kind) != ("conv_transpose", "crop") or not amounts:
        return False
    trims = sides_of(before.kind, before.arguments, len(amounts)) or ()
    rest = {k: v for k, v in before.arguments.items() if k not in ("padding", "output_padding")}
    sides = [(a + c, b + d) for (a, b), (c, d) in zip(trims, amounts, strict=True)]
    try:
        before.arguments = rest | padding_for(before.kind, rest, sides)
    except Unsupported:
        return False
    return True


def _as_a_row(layer: Layer, channels: int) -> None:
    scale, shift = layer.weights["scale"], layer.weights["shift"]
    if np.ptp(scale) == np.ptp(shift) == 0:
        layer.kind, layer.weights = "rescale", {}
        layer.arguments = {"factor": number(scale[0]), "offset": number(shift[0])}
        return
    ones = np.ones(channels, np.float32)
    layer.kind, layer.arguments = "batch_norm", {"epsilon": EPSILON, "frozen": True}
    layer.weights = {
        "weight": scale * ones,
        "bias": shift * ones,
        "running_mean": 0 * ones,
        "running_var": ones - EPSILON,
    }


def _crop_in_merges(draft: Draft) -> None:
    readers, gone = draft.readers(), {}
    for layer in draft.layers.values():
        for name in layer.inputs if layer.kind == "concat" else ():
            crop = draft.layers.get(name)
            centred = crop and crop.kind == "crop" and crop.arguments.keys() == {"like"}
            if crop and centred and readers[name] == 1 and crop.arguments["like"] in layer.inputs:
                layer.arguments["fit"], gone[name] = "crop", crop.inputs[0]
    draft.replace(gone)


def follow_branches(draft: Draft) -> None:
    """Lists each branch in one piece; Keras interleaves them by depth."""
    readers = defaultdict(list)
    for layer in draft.layers.values():
        for name in layer.reads:
            readers[name].append(layer)
    ordered: dict[str, Layer] = {}

    def is_ready(layer: Layer) -> bool:
        return layer.name not in ordered and all(
            n in ordered or n in draft.inputs for n in layer.reads
        )

    for start in draft.layers.values():
        following = start if is_ready(start) else None
        while following:
            ordered[following.name] = following
            # A skip's crop stays beside its merge.
            following = next(filter(is_ready, readers[following.name][:1]), None)
    draft.layers = ordered
