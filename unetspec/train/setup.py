"""Fits a spec to its data: its params, the split and the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import input_channels
from unetspec.console import Console
from unetspec.data.dataset import Case, Dataset, load_dataset
from unetspec.data.layouts import DataSource
from unetspec.data.split import split_cases
from unetspec.diagnostics import UnetspecError, listed
from unetspec.pipeline.geometry import Geometry
from unetspec.pipeline.intensity import Intensity
from unetspec.pipeline.pipeline import Pipeline, require_image_to_image
from unetspec.pipeline.step import Objective
from unetspec.pipeline.tasks import BY_TARGET, Head, LearnedTask, Task
from unetspec.spec.training import OutputSettings, TrainSettings


@dataclass(frozen=True)
class Fitted:
    compiled: Compiled
    measures: Measures
    settings: TrainSettings
    dataset: Dataset
    train: Sequence[Case]
    validation: Sequence[Case]
    pipeline: Pipeline

    @property
    def tasks(self) -> dict[str, LearnedTask]:
        tasks = self.pipeline.tasks.items()
        return {name: task for name, task in tasks if isinstance(task, LearnedTask)}


def learned_outputs(settings: TrainSettings) -> dict[str, OutputSettings]:
    return {name: o for name, o in settings.outputs.items() if o.target != "none" and o.weight}


def fit_to_data(
    compiled: Compiled,
    settings: TrainSettings,
    source: DataSource,
    earlier: Pipeline | None,
    resumes: bool,
    console: Console,
) -> Fitted:
    """`earlier` is the pipeline of a model that training starts from."""
    measures, learned = compiled.measures(), learned_outputs(settings)
    if not learned:
        raise UnetspecError("no output has a target and a weight, so there is nothing to learn")
    for name in learned:
        require_image_to_image(measures, name)
    open_params = compiled.graph.program.params.keys() - compiled.overrides.keys()
    own_channels = input_channels(measures.graph)
    kinds = {name: BY_TARGET[output.target] for name, output in learned.items()}
    dataset = load_dataset(
        source,
        len(measures.sized.sizes),
        any(kind.needs_labels for kind in kinds.values()),
        settings.ignore,
        earlier.geometry.orientation if earlier else None,
        None if "channels" in open_params else own_channels,
        lambda items, total: console.each("checking the data", items, total),
    )
    for line in dataset.summary():
        console.note(line)
    params = {"channels": dataset.channels}
    for name, kind in kinds.items():  # the first output that sets a param decides it
        params = kind.params(Head.of(measures, name), dataset.facts, earlier is not None) | params
    if texts := {name: str(value) for name, value in sorted(params.items()) if name in open_params}:
        console.note(
            f"set from the data: {', '.join(f'{name}={text}' for name, text in texts.items())}"
        )
        compiled = compiled.with_params(texts)
    measures = compiled.checked()
    if input_channels(measures.graph) != dataset.channels:
        raise UnetspecError(
            f"the data has {dataset.channels} channels, but the spec's "
            "input does not use `channels`"
        )
    train, validation = split_cases(
        dataset.cases, settings.validation, settings.seed, _gap(measures, dataset)
    )
    intensity = Intensity.fit(
        settings.normalise,
        [case.statistics for case in train],
        any(len(case.shape) > dataset.rank for case in train),
        earlier.intensity if earlier else None,
    )
    if earlier and resumes:  # the weights were fitted to what its outputs meant then
        tasks: Mapping[str, Task] = earlier.tasks
        if any(task.label_values() not in (None, dataset.labels) for task in tasks.values()):
            raise UnetspecError(
                "cannot resume with other label values; use --init to start from this model"
            )
    else:
        tasks = {n: kind.fit(Head.of(measures, n), dataset.facts) for n, kind in kinds.items()}
    geometry = Geometry(orientation=dataset.orientation, spacing=dataset.spacing)
    pipeline = Pipeline.model_validate(
        {"geometry": geometry, "intensity": intensity, "tasks": tasks}
    )
    return Fitted(compiled, measures, settings, dataset, train, validation, pipeline)


def _gap(measures: Measures, dataset: Dataset) -> int:
    """Between the two parts of a lone image, so that no patch sees into the other part."""
    if len(dataset.cases[0].shape) > dataset.rank:
        return 1
    field = measures.receptive_field(*measures.graph.outputs.values())
    return field[0] if field else measures.sized.sizes[0] or 64


def objectives(fitted: Fitted) -> dict[str, Objective]:
    found, shared = {}, fitted.settings.loss
    is_shared_used = False
    for name, task in fitted.tasks.items():
        output = fitted.settings.outputs[name]
        kind = output.loss or (shared if shared in task.losses else None) or task.losses[0]
        is_shared_used |= kind == shared
        found[name] = Objective(task, task.loss(kind, fitted.dataset.facts), output.weight)
    if shared and not is_shared_used:
        targets = [f"`target: {name}`" for name, own in BY_TARGET.items() if shared in own.losses]
        raise UnetspecError(f"the loss `{shared}` suits no output: it is for {listed(targets)}")
    return found
