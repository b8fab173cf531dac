"""Chooses a run's patches: their size, how they are drawn, and where each target lies in them."""

from math import prod

from unetspec.analysis.cost import count_parameters
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import spatial_sizes
from unetspec.analysis.valid_sizes import nearest_working
from unetspec.console import Console
from unetspec.data.sampling import Sampler
from unetspec.diagnostics import UnetspecError, listed, shape_text
from unetspec.ir.ops import BatchNorm
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.augment import Augmentation, sided_axes
from unetspec.pipeline.padding import covering_size, frames_at
from unetspec.pipeline.patches import PatchCutter
from unetspec.pipeline.step import TrainingStep
from unetspec.train.setup import Fitted, objectives

# On a CPU, more steps on smaller patches learn faster than fewer on the spec's own size.
CPU_PATCH = {1: 2**14, 2: 128, 3: 64}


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


def make_sampler(fitted: Fitted, patch: tuple[int, ...], console: Console) -> Sampler:
    settings, rank = fitted.settings, len(patch)
    flips: tuple[int, ...] = ()
    if settings.flip and settings.augment:
        sided = sided_axes([case.positions for case in fitted.train], rank)
        flips = tuple(axis for axis in range(rank) if axis not in sided)
        if sided:
            console.note(f"not mirroring axis {listed(sided)}: the labels there differ by side")
    augmentation = Augmentation(
        patch=patch,
        flips=flips,
        spacing=fitted.dataset.spacing or (1.0,) * rank,
        warps=settings.augment,
        jitters=settings.augment and all(task.allows_jitter for task in fitted.tasks.values()),
        noise=settings.noise,
    )
    first = fitted.measures.graph.outputs[next(iter(fitted.tasks))]
    margins = tuple(frame.before for frame in frames_at(fitted.measures, first, patch, patch))
    return Sampler(
        fitted.dataset,
        fitted.train,
        margins,
        fitted.pipeline.intensity,
        augmentation,
        settings.oversample,
        settings.seed,
    )


def pixels_under(fitted: Fitted, patch: tuple[int, ...], output: str) -> list[Array]:
    """For each axis, the patch's pixel under each of the output's. It may lie beyond the patch."""
    frames = frames_at(fitted.measures, fitted.measures.graph.outputs[output], patch, patch)
    return [frame.pixels_under() for frame in frames]


def make_step(fitted: Fitted, augmentation: Augmentation) -> TrainingStep:
    patch, jitters = augmentation.patch, augmentation.jitters or augmentation.noise > 0
    under = {name: pixels_under(fitted, patch, name) for name in fitted.tasks}
    cutter = PatchCutter.of(patch, fitted.dataset.channels, under, jitters)
    return TrainingStep(cutter, objectives(fitted))
