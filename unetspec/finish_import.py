"""Makes a model of an imported network, and checks it against a live original."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from pydantic import ValidationError

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UnetspecError, UsageError, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Array, Arrays
from unetspec.heads import final_op, label_head
from unetspec.importers.draft import InputRefused
from unetspec.importers.networks import Imported
from unetspec.ir.ops import Activation, LogSoftmax, Sigmoid, Softmax
from unetspec.store.folder import StoredModel
from unetspec.store.record import MOST_CLASSES, Labels, Preprocessing, Record
from unetspec.verify import TOLERANCE, compare_outputs, two_sizes
from unetspec.version import __version__


def adopted(
    compiled: Compiled,
    imported: Imported,
    labels: Sequence[int] | str | None,
    normalise: str | None,
) -> StoredModel:
    """`labels` are the classes' values, or `none` for an output of plain numbers."""
    measures = compiled.checked()
    try:
        record = Record.model_validate_json(imported.metadata.get("unetspec", "{}"))
    except ValidationError:
        raise UnetspecError("the file's `unetspec` metadata is damaged") from None
    if normalise not in (None, "image", "none"):
        raise UsageError(f"an imported model is normalised by `image` or `none`, not `{normalise}`")
    own = _labels(measures, labels) if labels is not None or not record.targets else record.labels
    preprocessing = (
        Preprocessing.model_validate({"normalise": normalise})
        if normalise
        else record.preprocessing
    )
    targets = dict(zip(measures.graph.outputs, record.targets.values(), strict=False))
    record = Record(
        labels=own, targets=targets, preprocessing=preprocessing, versions={"unetspec": __version__}
    )
    return StoredModel(None, compiled, record, imported.weights or {})


def _labels(measures: Measures, given: Sequence[int] | str | None) -> Labels | None:
    graph = measures.graph
    name, path = next(iter(graph.outputs.items()))
    op, channels = final_op(graph, name), measures.inference.shapes[path].channels
    if given == "none":
        return None
    if given is None:
        is_head = isinstance(op, Sigmoid | Softmax | LogSoftmax) or not isinstance(op, Activation)
        count = max(channels + isinstance(op, Sigmoid), 2)
        return (
            Labels(values=tuple(range(count)), guessed=True)
            if is_head and count <= MOST_CLASSES
            else None
        )
    try:
        labels = Labels.model_validate(
            {"values": given.split(",") if isinstance(given, str) else given}
        )
        if len(set(labels.values)) < len(labels.values):
            raise ValueError
    except ValueError:
        raise UsageError(
            "the labels are `none`, or different whole numbers such as 0,255"
        ) from None
    try:
        label_head(measures, name, len(labels.values))
    except UnetspecError as error:
        raise UsageError(str(error).partition(";")[0]) from None
    return labels


def check_against(
    model: StoredModel,
    orders: Sequence[Sequence[int]],
    original: Callable[[Sequence[Array]], list[Array]],
) -> None:
    """Compares at the traced size, and at a second one, since tracing can bake a size in.

    `orders` transposes each of our outputs into the order of the original's values. `original`
    raises InputRefused for a size that it does not take.
    """
    measures = model.compiled.measures()
    engine = open_engine(measures, "torch", REFERENCE)
    engine.set_weights(model.weights)

    def both(inputs: Sequence[Array]) -> tuple[Arrays, Arrays]:
        theirs = original(inputs)
        ours = {
            name: y.transpose(order).ravel()
            for (name, y), order in zip(engine.run(*inputs).items(), orders, strict=True)
        }
        if [y.size for y in theirs] != [y.size for y in ours.values()]:
            raise _mismatch("in the size of its output", inputs[0].shape[1:-1])
        return {name: y.ravel() for name, y in zip(ours, theirs, strict=True)}, ours

    def compare(sizes: tuple[int, ...]) -> None:
        found = compare_outputs(measures.inference.at(sizes), both, np.random.default_rng(0))
        worst = max(found.values())
        if worst > 10 * TOLERANCE:
            raise _mismatch(f"by {worst:.1e}", sizes)

    traced = tuple(size or 0 for size in measures.sized.sizes)
    try:
        compare(traced)
    except InputRefused as error:
        raise UnetspecError(
            "the module fails on an input of the example's size, so the traced network "
            f"could not be compared with it and was not imported: {error}"
        ) from error
    for sizes in _other_sizes(measures, traced):
        with suppress(InputRefused):
            compare(sizes)
            return
    if traced:
        warnings.warn(
            f"the traced network was compared with the module at {shape_text(traced)} only, "
            "since no other size was found that both take",
            stacklevel=3,
        )


def _mismatch(how: str, sizes: Sequence[int]) -> UnetspecError:
    return UnetspecError(
        f"the traced network differs from the module {how} at {shape_text(sizes)}, "
        "so it was not imported; the module may work in low precision, write into a view, "
        "or compute from its input's size in a way that no row does"
    )


def _other_sizes(measures: Measures, traced: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Sizes that the network takes: first awkward ones, then those that a strict module may."""
    wanted = [two_sizes(measures)[-1]]
    wanted += [tuple(n + step for n in traced) for step in (1, 2, 4, 8, 16, 32, 64)]
    wanted += [tuple(max(n // 2, 1) for n in traced), tuple(2 * n for n in traced)]
    # A module may fix some axes and leave others open.
    for axis, n in enumerate(traced):
        wanted.append((*traced[:axis], 2 * n, *traced[axis + 1 :]))
    return [
        sizes
        for sizes in dict.fromkeys(wanted)
        if sizes != traced and not measures.inference.at(sizes).failures
    ]
