"""Runs one training job from start to report."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.backends import Backend
from unetspec.data.layouts import DataSource
from unetspec.data.sampling import Sampler
from unetspec.data.split import check_same_split, recorded
from unetspec.diagnostics import UnetspecError, UsageError, counted, shape_text
from unetspec.extras import missing_extra
from unetspec.passes import strip_heads
from unetspec.runtime.console import Console
from unetspec.runtime.engines import open_engine
from unetspec.runtime.engines.base import REFERENCE, Engine, Placement
from unetspec.runtime.evaluate import Evaluation, score_case
from unetspec.runtime.prediction.predictor import Options, Predictor
from unetspec.runtime.training import setup
from unetspec.runtime.training.checkpoints import Checkpoint, Progress, save_checkpoint
from unetspec.runtime.training.loop import Loop
from unetspec.runtime.training.report import write_report
from unetspec.runtime.training.setup import Fitted
from unetspec.runtime.training.start import Start, fitting_weights
from unetspec.store import folder as store
from unetspec.store.record import Record, Training
from unetspec.version import __version__

DEFAULT_BATCH = {1: 4, 2: 4, 3: 2}
FORWARD_SHARE = 0.4  # of a training step's time, for the same pixels


@dataclass(frozen=True)
class Run:
    start: Start
    source: DataSource
    folder: Path
    backend: Backend
    placement: Placement
    tensorboard: bool
    console: Console


def train(run: Run) -> Evaluation | None:
    """Returns the validation scores, if any case was held out."""
    start, console = run.start, run.console
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if processes > 1 and run.backend != "torch":
        raise UsageError(
            "torchrun starts the torch backend; Keras spreads over GPUs in one process, on JAX"
        )
    earlier = start.record.preprocessing if start.record else None
    fitted = setup.fit_to_data(start.compiled, start.settings(), run.source, earlier, console)
    settings, objectives = fitted.settings, setup.objectives(fitted)
    measures = _as_trained(fitted)
    engine = open_engine(measures, run.backend, replace(run.placement, spread=True), settings.seed)
    patch = setup.choose_patch(fitted, measures, on_cpu=engine.device == "cpu")
    batch = _batch(settings.batch, len(patch), processes * engine.replicas)
    setup.check_trainable(measures, patch, batch)
    sampler = setup.make_sampler(fitted, patch, console)
    record = _record(fitted, start, engine, sampler, batch)
    shapes = weight_shapes(fitted.measures.inference)
    weights = fitting_weights(start, shapes, console)
    engine.set_weights(weights)
    if shapes.keys() - weight_shapes(measures.inference).keys() - weights.keys():
        # Outputs that learn nothing are not computed, but the model still holds their weights.
        weights = (
            open_engine(fitted.measures, run.backend, REFERENCE, settings.seed).weights() | weights
        )
    progress = start.checkpoint.progress if start.checkpoint else Progress()
    predictor = Predictor(fitted.measures, record, engine, Options(next(iter(objectives))))
    console.note(
        f"training on {counted(len(fitted.train), 'case')}, validating on "
        f"{len(fitted.validation)}; batch {batch} of "
        f"{shape_text(patch)}; {run.backend} on {engine.device} in {engine.precision}"
        + (f"; resuming at step {progress.step}" if start.checkpoint else "")
    )

    def validate() -> float:
        cases = [
            score_case(predictor, c.name, *c.open(), c.statistics, False).score
            for c in fitted.validation
        ]
        return Evaluation(predictor.output, cases).overall

    with engine.training(objectives) as trainer:
        leads = trainer.team.rank == 0

        def save() -> bool:
            checkpoint = Checkpoint(progress, weights | engine.weights(), trainer.moments())
            if leads and checkpoint.is_finite:
                save_checkpoint(run.folder, checkpoint)
            return checkpoint.is_finite

        if start.checkpoint:
            trainer.restore(start.checkpoint.moments, progress.step)
        with _tensorboard(run.folder if run.tensorboard and leads else None) as log:
            if leads and start.checkpoint:
                store.write_record(run.folder, record)
            elif leads:
                store.start_model(run.folder, fitted.compiled.source.data, record)
            save()
            margins = 2 * np.array(sampler.margins)
            pixels = sum(
                prod(c.shape[: -len(patch)]) * prod(c.shape[-len(patch) :] + margins)
                for c in fitted.validation
            )
            Loop(
                trainer,
                sampler,
                settings,
                batch,
                {name: objective.weight for name, objective in objectives.items()},
                progress,
                save,
                validate if leads and fitted.validation else None,
                FORWARD_SHARE * pixels / (batch * prod(patch)),
                log,
                1 if engine.device == "cpu" else min(ceil((os.cpu_count() or 1) / processes), 12),
                console,
            ).run()
    return (
        write_report(run.folder, fitted, predictor, sampler, progress, console) if leads else None
    )


def _as_trained(fitted: Fitted) -> Measures:
    images = [name for name, output in fitted.learned.items() if output.target == "image"]
    graph = strip_heads(fitted.measures.graph, keep=images)
    graph = graph.flat({name: graph.outputs[name] for name in fitted.learned})
    return Measures(graph, fitted.measures.sized.sizes)


def _batch(wanted: int | None, rank: int, devices: int) -> int:
    if wanted and wanted % devices:
        raise UsageError(
            f"the batch of {wanted} is shared by {devices} devices, so it "
            "must be a multiple of that"
        )
    return wanted or DEFAULT_BATCH[rank] * devices


def _record(fitted: Fitted, start: Start, engine: Engine, sampler: Sampler, batch: int) -> Record:
    split = recorded(fitted.train, fitted.validation)
    if start.checkpoint and start.record:
        check_same_split(start.record.split, split)
        if start.record.labels != fitted.dataset.labels:
            raise UnetspecError(
                "cannot resume with other label values; use --init to start from this model"
            )
    learned = fitted.learned
    return Record(
        params={name: _typed(text) for name, text in fitted.compiled.overrides.items()},
        labels=fitted.dataset.labels,
        targets={
            name: learned[name].target if name in learned else "none"
            for name in fitted.settings.outputs
        },
        preprocessing=fitted.preprocessing,
        split=split,
        training=Training(
            backend=engine.backend,
            patch=sampler.patch,
            batch=batch,
            flips=sampler.augmentation.flips,
            flags=start.flags,
        ),
        versions={"unetspec": __version__, "numpy": np.__version__, **engine.versions},
    )


def _typed(text: str) -> JsonValue:
    """A number as a number, where that reads back as the same text."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), int | float) and repr(value) == text:
            return value
    return text


@contextmanager
def _tensorboard(folder: Path | None) -> Iterator[Callable[[dict[str, float]], None]]:
    if folder is None:
        yield lambda row: None
        return
    with missing_extra("tensorboard", "--tensorboard"):
        from tensorboard.summary import Writer
    writer = Writer(str(folder / "tensorboard"))

    def log(row: dict[str, float]) -> None:
        for key in row.keys() - {"step", "seconds"}:
            writer.add_scalar(key, row[key], int(row["step"]))

    try:
        yield log
    finally:
        writer.close()
