"""Runs one training job from start to report."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import JsonValue

from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.analysis.memory import peak_memory
from unetspec.backends import Backend
from unetspec.console import Console
from unetspec.data.batches import Batches
from unetspec.data.layouts import DataSource
from unetspec.data.sampling import Sampler
from unetspec.data.split import check_same_split, recorded
from unetspec.diagnostics import UsageError, counted, shape_text
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE, Engine, Placement, Pool, Trainer
from unetspec.evaluate import Evaluation, score_case
from unetspec.hardware import cores
from unetspec.pipeline.arrays import NUMPY, Array
from unetspec.predict.predictor import Options, Predictor
from unetspec.store import folder as store
from unetspec.store.record import Record, Training
from unetspec.train import patches
from unetspec.train.checkpoints import Checkpoint, Progress, save_checkpoint
from unetspec.train.loop import Loop
from unetspec.train.report import write_report
from unetspec.train.setup import Fitted, fit_to_data
from unetspec.train.start import Start, fitting_weights
from unetspec.train.tensorboard_log import tensorboard_log
from unetspec.train.transparent import DEEPEST_RANDOM, shortest_depth, transparent_start
from unetspec.version import __version__

DEFAULT_BATCH = {1: 4, 2: 4, 3: 2}
MOST_LOADERS = 12
PATCHES_SHOWN = 8
DEVICE_SHARE = 0.8  # of the room on a card, which the data may take
SUITED_SHARE = 0.9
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
        earlier, resumes = start.record.pipeline if start.record else None, bool(start.checkpoint)
        self.fitted = fitted = fit_to_data(
            start.compiled, start.settings(), run.source, earlier, resumes, console
        )
        measures = fitted.pipeline.network(fitted.measures, fitted.tasks)
        placement = replace(run.placement, spread=True)
        if placement.precision == "auto" and not _suits_half_precision(fitted):
            placement = replace(placement, precision="float32")
        self.engine = engine = open_engine(measures, run.backend, placement, fitted.settings.seed)
        patch = patches.choose_patch(fitted, measures, on_cpu=engine.device == "cpu")
        self.batch = _batch(fitted.settings.batch, len(patch), self.processes * engine.replicas)
        patches.check_trainable(measures, patch, self.batch)
        self.sampler = patches.make_sampler(fitted, patch, console)
        self.step = patches.make_step(fitted, self.sampler.augmentation)
        self.batches = Batches(self.sampler, list(fitted.tasks.values()))
        self.record = _record(fitted, start, engine, self.sampler, self.batch)
        self.weights = self._starting_weights(measures)
        engine.set_weights(self.weights)
        self.progress = start.checkpoint.progress if start.checkpoint else Progress()
        self.predictor = Predictor(
            fitted.measures, self.record, engine, Options(next(iter(fitted.tasks)))
        )

    def _data_fits_on_device(self) -> bool:
        engine, free = self.engine, self.engine.free_device_memory()
        if free is None or engine.replicas > 1 or self.batches.pixels > engine.most_pool_rows:
            return False
        sized = engine.measures.inference.at(self.sampler.patch)
        network = peak_memory(sized, self.batch // self.processes).training
        # Joining the cases takes twice their size, before the network takes any.
        return self.batches.pool_bytes <= min(free / 2, free - network) * DEVICE_SHARE

    def _pool(self) -> Pool:
        if not self._data_fits_on_device():
            return Pool({}, self.sampler.largest_window * self.batch // self.processes)
        xp = self.engine.xp
        with self.engine.running():
            cases = [
                {key: xp.upload(array) for key, array in case.items()}
                for case in self.batches.whole_cases()
            ]
            return Pool({key: xp.concat([case[key] for case in cases], 0) for key in cases[0]}, 0)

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
        pool = self._pool()
        with self.engine.training(self.step, pool) as trainer:
            leads = trainer.group.rank == 0
            if checkpoint:
                trainer.restore(checkpoint.moments, self.progress.step)
            with tensorboard_log(run.folder if run.tensorboard and leads else None) as log:
                if leads and checkpoint:
                    store.write_record(run.folder, self.record)
                elif leads:
                    store.start_model(run.folder, fitted.compiled.source.data, self.record)
                self._save(trainer)
                self._loop(trainer, bool(pool.resident), log).run()
        del pool, trainer  # the last validation may need their room on the card
        if not leads:
            return None
        samples = self.step.patches(NUMPY, self.batches.streamed(range(PATCHES_SHOWN)))
        return write_report(run.folder, fitted, self.predictor, samples, self.progress, run.console)

    def _announcement(self) -> str:
        fitted, engine = self.fitted, self.engine
        parts = [
            f"training on {counted(len(fitted.train), 'case')}, validating "
            f"on {len(fitted.validation)}",
            f"batch {self.batch} of {shape_text(self.sampler.patch)}",
            f"{engine.backend} on {engine.device} in {engine.precision}",
        ]
        if self.progress.step:
            parts.append(f"resuming at step {self.progress.step}")
        return "; ".join(parts)

    def _loop(
        self, trainer: Trainer, is_resident: bool, log: Callable[[dict[str, float]], None]
    ) -> Loop:
        validates = trainer.group.rank == 0 and self.fitted.validation
        readers = min(ceil(cores() / self.processes), MOST_LOADERS)
        return Loop(
            trainer=trainer,
            draw=self.batches.resident if is_resident else self.batches.streamed,
            settings=self.fitted.settings,
            batch=self.batch,
            weights={name: objective.weight for name, objective in self.step.objectives.items()},
            progress=self.progress,
            save=lambda: self._save(trainer),
            validate=self._validate if validates else None,
            validation_steps=self._validation_steps(),
            record=log,
            workers=1 if is_resident or self.engine.device == "cpu" else readers,
            console=self.run.console,
        )

    def _save(self, trainer: Trainer) -> bool:
        checkpoint = Checkpoint(
            self.progress, self.weights | self.engine.weights(), trainer.moments()
        )
        finite = checkpoint.is_finite
        if finite and trainer.group.rank == 0:
            save_checkpoint(self.run.folder, checkpoint)
        return finite

    def _validate(self) -> float:
        predictor = self.predictor
        scored = (
            score_case(predictor, predictor.task, c.name, c.open(), c.statistics, quick=True)
            for c in self.fitted.validation
        )
        return Evaluation(predictor.output, [one.score for one in scored]).overall

    def _validation_steps(self) -> float:
        rank, margins = len(self.sampler.patch), 2 * np.array(self.sampler.margins)
        shapes = (case.shape for case in self.fitted.validation)
        pixels = sum(prod(shape[:-rank]) * prod(shape[-rank:] + margins) for shape in shapes)
        return float(FORWARD_SHARE * pixels / (self.batch * prod(self.sampler.patch)))


def _suits_half_precision(fitted: Fitted) -> bool:
    """A few blank or faint cases have nothing to lose, so most of the cases decide."""
    suited = [fitted.pipeline.intensity.suits_half_precision(c.statistics) for c in fitted.train]
    return fmean(suited) >= SUITED_SHARE and all(
        task.trains_in_half_precision() for task in fitted.tasks.values()
    )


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
    return Record(
        params={name: _typed(text) for name, text in fitted.compiled.overrides.items()},
        pipeline=fitted.pipeline,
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
