"""Reads and writes a MODEL folder. Nothing in it is ever executed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from unetspec.analysis.compiled import Compiled, compile_spec
from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import input_channels
from unetspec.atomic import write_atomically, writing
from unetspec.diagnostics import UnetspecError, UsageError, listed, shape_text
from unetspec.pipeline.tasks import Head
from unetspec.spec.files import override_text, read_spec
from unetspec.store.migrations import migrated
from unetspec.store.record import FORMAT_VERSION, Record

SPEC, RECORD, WEIGHTS = "spec.yaml", "model.json", "weights.safetensors"
CHECKPOINT, HISTORY, REPORT = "checkpoint.safetensors", "history.csv", "report.html"
# A folder is a model while it has the first of these, so they are removed in this order.
FILES = (RECORD, CHECKPOINT, WEIGHTS, HISTORY, REPORT, SPEC)

Weights = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredModel:
    folder: Path | None  # None for an import that has not been saved
    compiled: Compiled
    record: Record
    weights: Weights


def read_network(folder: Path) -> Compiled:
    """The spec, with the params that the model was made with."""
    with _checking(folder):
        params = Record.model_validate({"params": _read_content(folder).get("params", {})}).params
    if not (folder / SPEC).is_file():
        raise UnetspecError(f"the model {folder} has no {SPEC}")
    overrides = {name: override_text(value) for name, value in params.items()}
    try:
        return compile_spec(read_spec(folder / SPEC), overrides)
    except UsageError as error:
        raise UnetspecError(f"{folder / RECORD} does not fit {SPEC}: {error}") from None


def read_record(folder: Path, measures: Measures) -> Record:
    with _checking(folder):
        record = migrated(_read_content(folder), measures)
    if misfit := misfit_of(record, measures):
        raise UnetspecError(f"{folder / RECORD} does not fit {SPEC}: `{misfit}`")
    return record


def read_model(folder: Path) -> StoredModel:
    compiled = read_network(folder)
    measures = compiled.checked()
    record = read_record(folder, measures)
    weights = read_tensors(folder / WEIGHTS)[0]
    wanted = weight_shapes(measures.inference)
    problems = [f"`{key}` is missing" for key in wanted if key not in weights]
    for key, array in weights.items():
        if key not in wanted:
            problems.append(f"`{key}` has no place")
        elif array.shape != wanted[key]:
            problems.append(f"`{key}` is {shape_text(array.shape)}, not {shape_text(wanted[key])}")
        elif not np.isfinite(array).all():
            problems.append(f"`{key}` is not finite")
    if problems:
        raise UnetspecError(f"{folder / WEIGHTS} does not fit {SPEC}: {listed(problems, most=5)}")
    return StoredModel(folder, compiled, record, weights)


def misfit_of(record: Record, measures: Measures) -> str | None:
    """The part of a record that cannot belong to this network."""
    rank, training, pipeline = len(measures.sized.sizes), record.training, record.pipeline
    if not pipeline.intensity.fits(input_channels(measures.graph)):
        return "pipeline.intensity"
    for name, task in pipeline.tasks.items():
        if name not in measures.graph.outputs or not task.fits(Head.of(measures, name).channels):
            return f"pipeline.tasks.{name}"
    if training and (len(training.patch) != rank or max(training.flips, default=0) >= rank):
        return "training"
    return None


def _read_content(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise UnetspecError(f"{folder} is not a model folder: it has no {RECORD}")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UnetspecError(f"cannot read {path}: {error}") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise UnetspecError(f"{path} is damaged: it has no `format_version`")
    if version > FORMAT_VERSION:
        raise UnetspecError(
            f"{path} has format version {version}, not {FORMAT_VERSION}; upgrade unetspec"
        )
    return dict(content)


@contextmanager
def _checking(folder: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        detail = error.errors()[0]
        place = ".".join(map(str, detail["loc"]))
        raise UnetspecError(f"{folder / RECORD} is damaged: `{place}`: {detail['msg']}") from None


def read_tensors(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise UnetspecError(f"cannot read {path}: {error}") from None


def write_tensors(path: Path, tensors: Weights, metadata: dict[str, str] | None = None) -> None:
    # safetensors would store a transposed array's memory as if it were in order.
    in_order = {key: np.ascontiguousarray(array) for key, array in tensors.items()}
    write_atomically(path, safetensors.numpy.save(in_order, metadata))


def write_record(folder: Path, record: Record) -> None:
    write_atomically(folder / RECORD, record.model_dump_json(indent=1) + "\n")


def existing_files(folder: Path, spec: bytes) -> list[str]:
    """What writing a model here would replace."""
    if folder.exists() and not folder.is_dir():
        raise UnetspecError(f"{folder} is a file, but a model is a folder")
    found = [name for name in FILES if (folder / name).exists()]
    return [name for name in found if name != SPEC or (folder / SPEC).read_bytes() != spec]


def start_model(folder: Path, spec: bytes, record: Record) -> None:
    """Replaces any model that is there."""
    with writing(folder):
        for name in FILES[:-1]:
            (folder / name).unlink(missing_ok=True)
    write_atomically(folder / SPEC, spec)
    write_record(folder, record)


def save_model(model: StoredModel, folder: Path, overwrite: bool) -> None:
    spec = model.compiled.source.data
    if (existing := existing_files(folder, spec)) and not overwrite:
        raise UnetspecError(
            f"{folder} already has {listed(existing)}; use --overwrite, or another folder"
        )
    start_model(folder, spec, model.record)
    write_tensors(folder / WEIGHTS, model.weights)
