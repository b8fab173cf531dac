"""Scores the held-out cases after training, and gathers what `report.html` shows."""

from pathlib import Path
from typing import Any

import numpy as np

from unetspec.analysis.cost import count_parameters
from unetspec.atomic import write_atomically
from unetspec.console import Console
from unetspec.data.image import Image
from unetspec.data.labels import IGNORED
from unetspec.data.sampling import Sampler
from unetspec.data.stored import Array
from unetspec.diagnostics import listed, shape_text
from unetspec.evaluate import EMPTY_RULE, Evaluation, Scored, score_case
from unetspec.predict.frames import picked
from unetspec.predict.predictor import Predictor
from unetspec.reports import pictures
from unetspec.reports.training import Figure, training_page
from unetspec.store.folder import REPORT
from unetspec.train.checkpoints import Progress
from unetspec.train.setup import Fitted

WORST_SHOWN, PATCHES_SHOWN = 3, 8


def write_report(
    folder: Path,
    fitted: Fitted,
    predictor: Predictor,
    sampler: Sampler,
    progress: Progress,
    console: Console,
) -> Evaluation | None:
    scores, worst = [], []
    for case in console.each("validating", fitted.validation, len(fitted.validation)):
        image, truth = case.open()
        scored = score_case(predictor, case.name, image, truth, case.statistics)
        scores.append(scored.score)
        if sum(score.overall < scored.score.overall for score in scores) < WORST_SHOWN:
            panels = comparison(image, scored, fitted.commonest if predictor.labels else None)
            worst.append((scored.score.overall, Figure(case.name, panels)))
    evaluation = Evaluation(predictor.output, scores) if scores else None
    program, training, labels = (
        fitted.measures.graph.program,
        predictor.record.training,
        fitted.dataset.labels,
    )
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
        score_name="mean Dice" if predictor.labels else "PSNR",
        final_score=evaluation.overall if evaluation else None,
        tables=[evaluation.summary_rows(), evaluation.case_rows()] if evaluation else [],
        rule=EMPTY_RULE if predictor.labels else "",
        legend=[
            (labels.name(value), pictures.colour_of(index, fitted.commonest))
            for index, value in enumerate(labels.values if labels else ())
            if labels and index != fitted.commonest
        ],
        worst=[figure for _, figure in sorted(worst, key=lambda pair: pair[0])[:WORST_SHOWN]],
        patches=[_patch(sampler, number, predictor.output) for number in range(PATCHES_SHOWN)],
    )
    write_atomically(folder / REPORT, page)
    return evaluation


def comparison(image: Image, scored: Scored, background: int | None) -> dict[str, Array]:
    """The plane with the most error: its pixels, its truth and its prediction."""
    if background is None:
        plane = pictures.busiest_plane(abs(scored.truth - scored.guess).sum(-1))
        pair = pictures.as_rgb(np.stack([scored.truth[plane], scored.guess[plane]]))
        return {"image": pair[0], "prediction": pair[1]}
    plane = pictures.busiest_plane((scored.truth != scored.guess) & (scored.truth != IGNORED))
    pixels = pictures.as_rgb(_read_plane(image, plane))
    truth, guess = (
        pictures.overlay(pixels, classes[plane], background)
        for classes in (scored.truth, scored.guess)
    )
    return {"image": pixels, "truth": truth, "prediction": guess}


def _read_plane(image: Image, plane: tuple[Any, ...]) -> Array:
    fixed = [isinstance(index, np.integer) for index in plane]
    region = (
        slice(i, i + 1) if f else whole
        for i, f, whole in zip(plane, fixed, image.everything, strict=True)
    )
    inside = tuple(0 if f else i for i, f in zip(plane, fixed, strict=True))
    return np.asarray(image.read(tuple(region))[inside])


def _patch(sampler: Sampler, number: int, output: str) -> Array:
    pixels, targets = sampler.sample(number)
    indices, image_range = sampler.grids[output]
    if image_range or sampler.commonest is None:
        return pictures.as_rgb(pixels[pictures.busiest_plane(abs(pixels).sum(-1))])
    classes = targets[output][..., 0]
    plane = pictures.busiest_plane((classes != sampler.commonest) & (classes != IGNORED))
    under = picked(pixels[None], list(indices))[0]
    return pictures.overlay(pictures.as_rgb(under[plane]), classes[plane], sampler.commonest)
