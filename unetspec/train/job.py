"""Runs one training job from start to report."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.backends import Backend
from unetspec.console import Console
from unetspec.data.layouts import DataSource
from unetspec.data.sampling import Sampler
from unetspec.data.split import check_same_split, recorded
from unetspec.diagnostics import UnetspecError, UsageError, counted, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Array, Engine, Placement, Trainer
from unetspec.evaluate import Evaluation, score_case
from unetspec.passes import strip_heads
from unetspec.predict.predictor import Options, Predictor
from unetspec.store import folder as store
from unetspec.store.record import Record, Training
from unetspec.train import setup
from unetspec.train.checkpoints import Checkpoint, Progress, save_checkpoint
from unetspec.train.loop import Loop
from unetspec.train.report import write_report
from unetspec.train.setup import Fitted
from unetspec.train.start import Start, fitting_weights
from unetspec.train.tensorboard_log import tensorboard_log
from unetspec.train.transparent import DEEPEST_RANDOM, shortest_depth, transparent_start
from unetspec.version import __version__

DEFAULT_BATCH = {1: 4, 2: 4, 3: 2}
MOST_LOADERS = 12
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
    return TrainingJob(run).train()


class TrainingJob:
    """Everything that can be refused is settled on construction, before anything is written."""

    def __init__(self, run: Run) -> None:
        self.run, start, console = run, run.start, run.console
        self.processes = int(os.environ.get("WORLD_SIZE", "1"))
        if self.processes > 1 and run.backend != "torch":
            raise UsageError("torchrun is for the torch backend; Keras spreads over GPUs on JAX")
        earlier = start.record.preprocessing if start.record else None
        self.fitted = fitted = setup.fit_to_data(
            start.compiled, start.settings(), run.source, earlier, console
        )
        self.objectives = setup.objectives(fitted)
        measures = _as_trained(fitted)
        placement = replace(run.placement, spread=True)
        self.engine = engine = open_engine(measures, run.backend, placement, fitted.settings.seed)
        patch = setup.choose_patch(fitted, measures, on_cpu=engine.device == "cpu")
        self.batch = _batch(fitted.settings.batch, len(patch), self.processes * engine.replicas)
        setup.check_trainable(measures, patch, self.batch)
        self.sampler = setup.make_sampler(fitted, patch, console)
        self.record = _record(fitted, start, engine, self.sampler, self.batch)
        self.weights = self._starting_weights(measures)
        engine.set_weights(self.weights)
        self.progress = start.checkpoint.progress if start.checkpoint else Progress()
        self.predictor = Predictor(
            fitted.measures, self.record, engine, Options(next(iter(self.objectives)))
        )

    def _starting_weights(self, trained: Measures) -> dict[str, Array]:
        whole = self.fitted.measures
        shapes = weight_shapes(whole.inference)
        weights = fitting_weights(self.run.start, shapes, self.run.console)
        if not weights and shortest_depth(whole.graph) > DEEPEST_RANDOM:
            seed = self.fitted.settings.seed
            weights = transparent_start(whole.graph, self.engine.weights(), seed)
        if shapes.keys() <= weight_shapes(trained.inference).keys() | weights.keys():
            return weights
        # Outputs that learn nothing are not computed, but the model still holds their weights.
        return (
            open_engine(whole, self.run.backend, REFERENCE, self.fitted.settings.seed).weights()
            | weights
        )

    def train(self) -> Evaluation | None:
        run, fitted, checkpoint = self.run, self.fitted, self.run.start.checkpoint
        run.console.note(self._announcement())
        with self.engine.training(self.objectives) as trainer:
            leads = trainer.team.rank == 0
            if checkpoint:
                trainer.restore(checkpoint.moments, self.progress.step)
            with tensorboard_log(run.folder if run.tensorboard and leads else None) as log:
                if leads and checkpoint:
                    store.write_record(run.folder, self.record)
                elif leads:
                    store.start_model(run.folder, fitted.compiled.source.data, self.record)
                self._save(trainer)
                self._loop(trainer, log).run()
        if not leads:
            return None
        return write_report(
            run.folder, fitted, self.predictor, self.sampler, self.progress, run.console
        )

    def _announcement(self) -> str:
        fitted, engine = self.fitted, self.engine
        parts = [
            f"training on {counted(len(fitted.train), 'case')}, validating "
            f"on {len(fitted.validation)}",
            f"batch {self.batch} of {shape_text(self.sampler.patch)}",
            f"{engine.backend} on {engine.device} in {engine.precision}",
        ]
        return "; ".join(
            parts + [f"resuming at step {self.progress.step}"] * bool(self.progress.step)
        )

    def _loop(self, trainer: Trainer, log: Callable[[dict[str, float]], None]) -> Loop:
        validates = trainer.team.rank == 0 and self.fitted.validation
        cores = min(ceil((os.cpu_count() or 1) / self.processes), MOST_LOADERS)
        return Loop(
            trainer=trainer,
            sampler=self.sampler,
            settings=self.fitted.settings,
            batch=self.batch,
            weights={name: objective.weight for name, objective in self.objectives.items()},
            progress=self.progress,
            save=lambda: self._save(trainer),
            validate=self._validate if validates else None,
            validation_steps=self._validation_steps(),
            record=log,
            workers=1 if self.engine.device == "cpu" else cores,
            console=self.run.console,
        )

    def _save(self, trainer: Trainer) -> bool:
        checkpoint = Checkpoint(
            self.progress, self.weights | self.engine.weights(), trainer.moments()
        )
        finite = checkpoint.is_finite
        if finite and trainer.team.rank == 0:
            save_checkpoint(self.run.folder, checkpoint)
        return finite

    def _validate(self) -> float:
        scored = (
            score_case(self.predictor, case.name, *case.open(), case.statistics, distances=False)
            for case in self.fitted.validation
        )
        return Evaluation(self.predictor.output, [one.score for one in scored]).overall

    def _validation_steps(self) -> float:
        rank, margins = len(self.sampler.patch), 2 * np.array(self.sampler.margins)
        shapes = (case.shape for case in self.fitted.validation)
        pixels = sum(prod(shape[:-rank]) * prod(shape[-rank:] + margins) for shape in shapes)
        return float(FORWARD_SHARE * pixels / (self.batch * prod(self.sampler.patch)))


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
