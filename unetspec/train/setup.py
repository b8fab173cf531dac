"""Fits a spec to its data: params, patch, targets, losses and the split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from unetspec.analysis.compiled import Compiled
from unetspec.analysis.cost import count_parameters
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import input_channels, spatial_sizes
from unetspec.analysis.valid_sizes import nearest_working
from unetspec.console import Console
from unetspec.data.augmentation import Augmentation, sided_axes
from unetspec.data.dataset import Case, Dataset, load_dataset
from unetspec.data.intensity import pooled
from unetspec.data.layouts import DataSource
from unetspec.data.sampling import Sampler, TargetGrid
from unetspec.data.split import split_cases
from unetspec.diagnostics import UnetspecError, listed, shape_text
from unetspec.engines.base import Objective
from unetspec.heads import (
    channels_for,
    image_range,
    is_one_logit,
    label_head,
    require_image_to_image,
)
from unetspec.ir.ops import BatchNorm
from unetspec.predict.frames import covering_size, frames_at
from unetspec.spec.training import IMAGE_LOSSES, OutputSettings, TrainSettings
from unetspec.store.record import Preprocessing
from unetspec.train.losses import ImageLoss, LabelLoss

# On a CPU, more steps on smaller patches learn faster than fewer on the spec's own size.
CPU_PATCH = {1: 2**14, 2: 128, 3: 64}


@dataclass(frozen=True)
class Fitted:
    compiled: Compiled
    measures: Measures
    settings: TrainSettings
    dataset: Dataset
    train: Sequence[Case]
    validation: Sequence[Case]
    preprocessing: Preprocessing

    @property
    def learned(self) -> dict[str, OutputSettings]:
        return learned_outputs(self.settings)

    @property
    def commonest(self) -> int | None:
        counts = self.dataset.class_counts
        return counts.index(max(counts)) if counts else None


def learned_outputs(settings: TrainSettings) -> dict[str, OutputSettings]:
    return {name: o for name, o in settings.outputs.items() if o.target != "none" and o.weight}


def fit_to_data(
    compiled: Compiled,
    settings: TrainSettings,
    source: DataSource,
    earlier: Preprocessing | None,
    console: Console,
) -> Fitted:
    """`earlier` is the preprocessing of a model that training starts from."""
    measures, learned = compiled.measures(), learned_outputs(settings)
    if not learned:
        raise UnetspecError("no output has a target and a weight, so there is nothing to learn")
    for name in learned:
        require_image_to_image(measures, name)
    open_params = compiled.graph.program.params.keys() - compiled.overrides.keys()
    own_channels = input_channels(measures.graph)
    labelled = [name for name, output in learned.items() if output.target == "labels"]
    dataset = load_dataset(
        source,
        len(measures.sized.sizes),
        bool(labelled),
        settings.ignore,
        earlier.orientation if earlier else None,
        None if "channels" in open_params else own_channels,
        lambda items, total: console.each("checking the data", items, total),
    )
    for line in dataset.summary():
        console.note(line)
    params = {"channels": dataset.channels}
    if dataset.labels:
        classes = len(dataset.labels.values)
        if not (earlier and is_one_logit(measures, labelled[0], classes)):  # a trained head stays
            params["classes"] = channels_for(measures.graph, labelled[0], classes)
    if texts := {name: str(value) for name, value in params.items() if name in open_params}:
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
    return Fitted(
        compiled,
        measures,
        settings,
        dataset,
        train,
        validation,
        _preprocessing(settings, dataset, train, earlier),
    )


def _gap(measures: Measures, dataset: Dataset) -> int:
    """Between the two parts of a lone image, so that no patch sees into the other part."""
    if len(dataset.cases[0].shape) > dataset.rank:
        return 1
    field = measures.receptive_field(*measures.graph.outputs.values())
    return field[0] if field else measures.sized.sizes[0] or 64


def _preprocessing(
    settings: TrainSettings, dataset: Dataset, train: Sequence[Case], earlier: Preprocessing | None
) -> Preprocessing:
    geometry = {
        "orientation": dataset.orientation,
        "spacing": dataset.spacing,
        "whole_stacks": any(len(case.shape) > dataset.rank for case in train),
    }
    inherits = earlier and settings.normalise in (None, earlier.normalise)
    if earlier and inherits and len(earlier.mean or [0] * dataset.channels) == dataset.channels:
        return earlier.model_copy(update=geometry)
    found = pooled([case.statistics for case in train])
    moments = {"mean": found.mean.tolist(), "deviation": found.deviation.tolist()}
    own = {
        "normalise": settings.normalise or "image",
        **(moments if settings.normalise == "dataset" else {}),
    }
    return Preprocessing.model_validate(own | geometry)


def choose_patch(fitted: Fitted, measures: Measures, on_cpu: bool) -> tuple[int, ...]:
    """`measures` is the network as trained, whose first output the patch is placed for."""
    if fitted.settings.patch is not None:
        patch = spatial_sizes(measures.graph, fitted.settings.patch, "the patch")
        if measures.inference.at(patch).failures:
            near = nearest_working(measures.inference, measures.axes, patch)
            rules = listed(dict.fromkeys(str(axis.runs) for axis in measures.axes if axis))
            hint = f"; try {shape_text(near)}" if near else ""
            raise UnetspecError(
                f"the network does not run on a patch of {shape_text(patch)} "
                f"(it takes {rules}){hint}"
            )
        return patch
    clean = measures.clean or measures.sized
    nominal = tuple(size or 0 for size in clean.sizes)
    own = frames_at(measures, next(iter(measures.graph.outputs.values())), nominal, nominal)
    wanted = [
        min(size, frame.covered)
        for size, frame in zip(fitted.dataset.median_shape, own, strict=True)
    ]
    # A margin is computed only to be thrown away, so a network that has one keeps large patches.
    if on_cpu and not any(frame.before for frame in own):
        # Below half its field, a network would never learn what to do away from a border.
        field = measures.receptive_field(*measures.graph.outputs.values()) or [0]
        while prod(wanted) > max(CPU_PATCH[len(wanted)], max(field) // 2) ** len(wanted):
            wanted[wanted.index(max(wanted))] -= 1
    return covering_size(measures, tuple(wanted)) or nominal


def check_trainable(measures: Measures, patch: tuple[int, ...], batch: int) -> None:
    counts = count_parameters(measures.inference, measures.graph.nodes.values())
    if not (counts and counts.trainable):
        raise UnetspecError("the network has no weights that training may change")
    sized = measures.inference.at(patch)
    for node, op in measures.graph.ops():
        if isinstance(op, BatchNorm) and batch * prod(sized.concrete(node.path)[:-1]) < 2:
            raise UnetspecError(
                f"`{node.path}` would normalise a single value; use a larger --batch or --patch"
            )


def objectives(fitted: Fitted) -> dict[str, Objective]:
    found, labels = {}, fitted.dataset.labels
    for name, output in fitted.learned.items():
        is_image, shared = output.target == "image", fitted.settings.loss
        kind = output.loss or (shared if (shared in IMAGE_LOSSES) == is_image else None)
        if is_image or labels is None:
            channels = fitted.measures.inference.shapes[
                fitted.measures.graph.outputs[name]
            ].channels
            if channels != fitted.dataset.channels:
                raise UnetspecError(
                    f"the output `{name}` has {channels} channels, but the images "
                    f"have {fitted.dataset.channels}"
                )
            found[name] = Objective(ImageLoss(kind or "l2"), output.weight)
        else:
            classes = len(labels.values)
            # The commonest class is the background, whatever its value.
            shares = [(index != fitted.commonest) / (classes - 1) for index in range(classes)]
            head = label_head(fitted.measures, name, classes)
            found[name] = Objective(
                LabelLoss(kind or "dice_ce", head.exclusive, shares), output.weight
            )
    if fitted.settings.loss and not any(
        getattr(o.loss, "kind", None) == fitted.settings.loss for o in found.values()
    ):
        raise UnetspecError(
            f"the loss `{fitted.settings.loss}` suits no output: `l1` and "
            "`l2` are for `target: image`"
        )
    return found


def make_sampler(fitted: Fitted, patch: tuple[int, ...], console: Console) -> Sampler:
    settings, graph, rank = fitted.settings, fitted.measures.graph, len(patch)
    frames = {
        name: frames_at(fitted.measures, graph.outputs[name], patch, patch)
        for name in fitted.learned
    }
    grids: Mapping[str, TargetGrid] = {
        name: TargetGrid(
            tuple(frame.pixels_under() for frame in frames[name]),
            image_range(graph, name) if output.target == "image" else None,
        )
        for name, output in fitted.learned.items()
    }
    sided = sided_axes(fitted.train, rank)
    if sided and settings.flip and settings.augment:
        console.note(f"not mirroring axis {listed(sided)}: the labels there differ by side")
    augmentation = Augmentation(
        flips=tuple(
            axis for axis in range(rank) if settings.flip and settings.augment and axis not in sided
        ),
        spacing=fitted.dataset.spacing or (1.0,) * rank,
        warps=settings.augment,
        # An image target could not follow a change in its input's brightness.
        tints=settings.augment and not any(grid.image_range for grid in grids.values()),
        noise=settings.noise,
    )
    return Sampler(
        fitted.train,
        patch,
        tuple(frame.before for frame in next(iter(frames.values()))),
        grids,
        fitted.dataset.labels,
        fitted.preprocessing,
        augmentation,
        fitted.commonest,
        settings.oversample,
        settings.seed,
    )
