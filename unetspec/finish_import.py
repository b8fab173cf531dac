"""Makes a model of an imported network, and checks it against a live original."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UnetspecError, UsageError, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Arrays
from unetspec.importers.draft import InputRefused
from unetspec.importers.networks import Imported
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.pipeline import Pipeline
from unetspec.pipeline.tasks import Head, LabelTask, Task, ValuesTask, imported_task
from unetspec.store.folder import StoredModel, misfit_of
from unetspec.store.migrations import migrated
from unetspec.store.record import FORMAT_VERSION, Record
from unetspec.verify import TOLERANCE, compare_outputs, two_sizes
from unetspec.version import __version__

JSON_OBJECT = TypeAdapter(dict[str, Any])
NAMES: TypeAdapter[list[str] | None] = TypeAdapter(list[str] | None)


def finish_import(
    compiled: Compiled,
    imported: Imported,
    labels: Sequence[int] | str | None,
    normalise: str | None,
) -> StoredModel:
    """`labels` are the classes' values, or `none` for an output of plain numbers."""
    measures = compiled.checked()
    if normalise not in (None, "image", "none"):
        raise UsageError(f"an imported model is normalised by `image` or `none`, not `{normalise}`")
    exported = _exported_pipeline(imported, measures)
    settings = dict(exported or Pipeline())
    if normalise:
        settings["intensity"] = {"normalise": normalise}
    if labels is not None or exported is None:
        settings["tasks"] = _tasks(measures, labels)
    record = Record(pipeline=Pipeline.model_validate(settings), versions={"unetspec": __version__})
    return StoredModel(None, compiled, record, imported.weights or {})


def _exported_pipeline(imported: Imported, measures: Measures) -> Pipeline | None:
    """What our own export wrote into the file."""
    if "unetspec" not in imported.metadata:
        return None
    try:
        content = JSON_OBJECT.validate_json(imported.metadata["unetspec"])
        record, names = migrated(content, measures), NAMES.validate_python(content.get("outputs"))
    except ValidationError:
        raise UnetspecError("the file's `unetspec` metadata is damaged") from None
    if record.format_version > FORMAT_VERSION:
        raise UnetspecError("the file was exported by a later version; upgrade unetspec")
    if names:  # the import may have given the outputs other names
        tasks, pairs = record.pipeline.tasks, zip(measures.graph.outputs, names, strict=False)
        renamed = {new: tasks[old] for new, old in pairs if old in tasks}
        record = Record(pipeline=record.pipeline.model_copy(update={"tasks": renamed}))
    if misfit := misfit_of(record, measures):
        raise UnetspecError(f"the file's `unetspec` metadata does not fit its network: `{misfit}`")
    return record.pipeline


def _tasks(measures: Measures, given: Sequence[int] | str | None) -> dict[str, Task]:
    """Labels that are given are those of the first output, and of any other that they fit."""
    heads = [Head.of(measures, name) for name in measures.graph.outputs]
    if given == "none":
        return {head.name: ValuesTask() for head in heads}
    labels = None if given is None else _labels(given)
    if labels and (mismatch := LabelTask.mismatch(heads[0], len(labels.values))):
        raise UsageError(mismatch)
    return {head.name: imported_task(head, labels) for head in heads}


def _labels(given: Sequence[int] | str) -> Labels:
    with suppress(ValidationError):
        values = given.split(",") if isinstance(given, str) else given
        labels = Labels.model_validate({"values": values})
        if len(set(labels.values)) == len(labels.values):
            return labels
    raise UsageError("the labels are `none`, or different whole numbers such as 0,255")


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
