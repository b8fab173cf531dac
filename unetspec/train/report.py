"""Scores the held-out cases after training, and gathers what `report.html` shows."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from unetspec.analysis.cost import count_parameters
from unetspec.atomic import write_atomically
from unetspec.console import Console
from unetspec.data.image import Image
from unetspec.diagnostics import listed, shape_text
from unetspec.evaluate import Evaluation, score_case
from unetspec.pipeline.arrays import NUMPY, Array
from unetspec.pipeline.padding import picked
from unetspec.pipeline.tasks.pictures import Plane
from unetspec.predict.predictor import Predictor
from unetspec.reports.training import Figure, training_page
from unetspec.store.folder import REPORT
from unetspec.train.checkpoints import Progress
from unetspec.train.patches import pixels_under
from unetspec.train.setup import Fitted

WORST_SHOWN = 3


def write_report(
    folder: Path,
    fitted: Fitted,
    predictor: Predictor,
    samples: tuple[Array, Mapping[str, Array]],
    progress: Progress,
    console: Console,
) -> Evaluation | None:
    """`samples` are some training patches with their targets."""
    task, data = fitted.tasks[predictor.output], fitted.dataset.facts
    scores, worst = [], []
    for case in console.each("validating", fitted.validation, len(fitted.validation)):
        image, truth = case.open()
        scored = score_case(predictor, task, case.name, (image, truth), case.statistics)
        scores.append(scored.score)
        if sum(score.overall < scored.score.overall for score in scores) < WORST_SHOWN:
            panels = task.show(partial(_read_plane, image), scored.truth, scored.guess, data)
            worst.append((scored.score.overall, Figure(case.name, panels)))
    evaluation = Evaluation(predictor.output, scores) if scores else None
    program, training = fitted.measures.graph.program, predictor.record.training
    counts = count_parameters(fitted.measures.inference, fitted.measures.graph.nodes.values())
    assert counts and training
    engine = predictor.engine
    facts = [
        *fitted.dataset.summary(),
        f"network: {counts.trainable:,} trainable parameters",
        f"run: {progress.step:,} steps of {training.batch} × {shape_text(training.patch)} in "
        f"{progress.seconds:.0f} s, with {engine.backend} on {engine.device} in {engine.precision}",
        f"mirrored axes: {listed(training.flips) or 'none'}",
        *(f"assumed: {assumption}" for assumption in program.assumed),
    ]
    page = training_page(
        title=program.name,
        facts=facts,
        history=progress.history,
        score_name=task.score_name,
        final_score=evaluation.overall if evaluation else None,
        tables=[evaluation.summary_rows(), evaluation.case_rows()] if evaluation else [],
        rule=task.score_rule,
        legend=task.legend(data),
        worst=[figure for _, figure in sorted(worst, key=lambda pair: pair[0])[:WORST_SHOWN]],
        patches=_patch_pictures(fitted, predictor.output, *samples),
    )
    write_atomically(folder / REPORT, page)
    return evaluation


def _read_plane(image: Image, plane: Plane) -> Array:
    fixed = [isinstance(index, np.integer) for index in plane]
    region = (
        slice(i, i + 1) if f else whole
        for i, f, whole in zip(plane, fixed, image.everything, strict=True)
    )
    inside = tuple(0 if f else i for i, f in zip(plane, fixed, strict=True))
    return np.asarray(image.read(tuple(region))[inside])


def _patch_pictures(
    fitted: Fitted, output: str, images: Array, targets: Mapping[str, Array]
) -> list[Array]:
    under = picked(NUMPY, images, pixels_under(fitted, images.shape[1:-1], output))
    task, data = fitted.tasks[output], fitted.dataset.facts
    return [task.show_patch(*pair, data) for pair in zip(under, targets[output], strict=True)]
