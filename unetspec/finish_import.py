"""Makes a model of an imported network, and checks it against a live original."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import ValidationError

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UnetspecError, UsageError, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Array, Arrays
from unetspec.heads import final_op, label_head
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
    original: Callable[[Sequence[Array]], list[Array] | None],
) -> None:
    """`orders` transposes each of our outputs into the order of the original's values."""
    measures = model.compiled.measures()
    engine = open_engine(measures, "torch", REFERENCE)
    engine.set_weights(model.weights)

    def both(inputs: Sequence[Array]) -> tuple[Arrays, Arrays]:
        ours = {
            name: y.transpose(order).ravel()
            for (name, y), order in zip(engine.run(*inputs).items(), orders, strict=True)
        }
        theirs = original(inputs) or ours.values()  # it may refuse the second size
        return {name: y.ravel() for name, y in zip(ours, theirs, strict=True)}, ours

    nominal = tuple(size or 0 for size in measures.sized.sizes)
    for sizes in dict.fromkeys([nominal, two_sizes(measures)[-1]]):
        worst = max(
            compare_outputs(measures.inference.at(sizes), both, np.random.default_rng(0)).values()
        )
        if worst > 10 * TOLERANCE:
            raise UnetspecError(
                f"the traced network differs from the module by {worst:.1e} at "
                f"{shape_text(sizes)}, so it was not imported; "
                "the module may work in low precision, write into a view, or compute from "
                "its input's size in a way that no row does"
            )
