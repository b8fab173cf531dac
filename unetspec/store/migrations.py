"""Reads a record of any released format as one of today's."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from unetspec.analysis.measures import Measures
from unetspec.analysis.outputs import OutputForm
from unetspec.pipeline.frozen import Frozen
from unetspec.pipeline.geometry import Geometry
from unetspec.pipeline.intensity import Intensity
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.pipeline import Pipeline
from unetspec.pipeline.tasks import AnyTask, Head, ImageTask, ValuesTask, imported_task
from unetspec.pipeline.tasks.image import ACTIVATION_RANGES
from unetspec.pipeline.tasks.labels import PROBABILITY_ACTIVATIONS
from unetspec.spec.training import Target
from unetspec.store.record import FORMAT_VERSION, Record


class Preprocessing1(Geometry, Intensity):
    """Format 1 kept the fields of both in one mapping."""


class Format1(Frozen):
    """The keys that `pipeline` replaced."""

    labels: Labels | None = None
    targets: dict[str, Target] = Field(default_factory=dict)
    preprocessing: Preprocessing1 = Preprocessing1()


class StatedPipeline(Frozen):
    geometry: object
    intensity: object
    tasks: object


class Stated(Frozen):
    """What a file must have, since a default in its place would give wrong results."""

    pipeline: StatedPipeline


def migrated(content: Mapping[str, Any], measures: Measures) -> Record:
    """Raises pydantic's ValidationError if it is damaged."""
    if "pipeline" not in content and content.get("format_version", 1) == 1:
        pipeline = _pipeline_of_format_1(content, measures)
        content = {**content, "format_version": FORMAT_VERSION, "pipeline": dict(pipeline)}
    Stated.model_validate(content)
    return Record.model_validate(content)


def _pipeline_of_format_1(content: Mapping[str, Any], measures: Measures) -> Pipeline:
    old, graph = Format1.model_validate(content), measures.graph
    is_trained = content.get("training") is not None
    # By position, since importing an ONNX file may rename its outputs.
    targets = dict(zip(graph.outputs, old.targets.values(), strict=False))
    tasks: dict[str, AnyTask] = {}
    for name, path in graph.outputs.items():
        op = graph.nodes[path].op
        last_row = op.kind if op else ""
        target = targets.get(name, "labels")
        if target == "image":
            tasks[name] = ImageTask(value_range=ACTIVATION_RANGES.get(last_row))
        elif target == "labels":
            head = Head.of(measures, name)
            # Format 1 looked at the last row alone, and its training fitted the weights to that.
            if is_trained and last_row not in PROBABILITY_ACTIVATIONS:
                head = head._replace(form=OutputForm("none", removable=False))
            tasks[name] = imported_task(head, old.labels) if old.labels else ValuesTask()
    settings = old.preprocessing.model_dump()
    return Pipeline(
        geometry=Geometry.model_validate(settings),
        intensity=Intensity.model_validate(settings),
        tasks=tasks,
    )
