"""Writes a model for use without unetspec, and runs what it wrote to compare the outputs."""

import json
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from unetspec.analysis.measures import Measures
from unetspec.atomic import publish, writing
from unetspec.backends import Backend, checked_backend, generate
from unetspec.backends.module import template
from unetspec.diagnostics import UnetspecError, UsageError, listed, shape_text
from unetspec.engines import choose_backend, engine_class, open_engine
from unetspec.engines.base import REFERENCE, Arrays, Engine
from unetspec.extras import missing_extra
from unetspec.passes.inference import for_inference
from unetspec.pipeline.arrays import Array
from unetspec.store.folder import StoredModel
from unetspec.store.record import Record
from unetspec.verify import TOLERANCE, compare_outputs, two_sizes

FILES = {
    "torch": ("weights.pt", "model.py"),
    "keras": ("model.keras", "model.py"),
    "onnx": ("model.onnx",),
}
LARGEST_ONNX = 2**31 - 2**20
Run = Callable[[Sequence[Array]], Arrays]


@dataclass(frozen=True)
class Export:
    files: Sequence[Path]
    differences: Mapping[tuple[int, ...], float]  # by input size, relative to the largest output

    def __str__(self) -> str:
        found = (
            f"{value:.1e} at {shape_text(size)}" if size else f"{value:.1e}"
            for size, value in self.differences.items()
        )
        return (
            f"wrote {listed(self.files)}\nlargest difference from the "
            f"model's outputs: {listed(found)}"
        )


def export(model: StoredModel, to: str, folder: Path, optimize: bool, overwrite: bool) -> Export:
    if to not in FILES:
        raise UsageError(f"a model is exported to {listed(FILES, 'or')}, not `{to}`")
    targets = [folder / name for name in FILES[to]]
    if to == "onnx" and folder.suffix == ".onnx":
        folder, targets = folder.parent, [folder]
    if not overwrite and (existing := [path for path in targets if path.exists()]):
        raise UnetspecError(
            f"{listed(existing)} would be replaced; use --overwrite, or another folder"
        )
    measures, training = model.compiled.measures(), model.record.training
    own = choose_backend(None, training.backend if training else to)
    reference = _with_weights(measures, own, model.weights)
    written = for_inference(measures, model.weights) if optimize else (measures, model.weights)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial.", dir=folder) as name:
            staged = [Path(name) / file for file in FILES[to]]
            if to == "onnx":
                run = _write_onnx(*written, model.record, staged[0])
            else:
                run = _write_source(*written, model.record, checked_backend(to), *staged)
            differences = dict(_differences(measures, reference, run))
            for source, target in zip(staged, targets, strict=True):
                publish(source, target)
    return Export(targets, differences)


def _with_weights(measures: Measures, backend: Backend, weights: Arrays) -> Engine:
    engine = open_engine(measures, backend, REFERENCE)
    engine.set_weights(weights)
    return engine


def _differences(
    measures: Measures, reference: Engine, run: Run
) -> Iterator[tuple[tuple[int, ...], float]]:
    random = np.random.default_rng(0)
    for batch, sizes in enumerate(two_sizes(measures), start=1):
        found = compare_outputs(
            measures.inference.at(sizes), lambda x: (reference.run(*x), run(x)), random, batch
        )
        name, worst = max(found.items(), key=lambda item: item[1])
        if worst > 10 * TOLERANCE:
            raise UnetspecError(
                f"the export's `{name}` differs from the model's by {worst:.1e} at "
                f"{shape_text(sizes)}, so it was not written"
            )
        yield sizes, worst


def _write_source(
    measures: Measures,
    weights: Arrays,
    record: Record,
    backend: Backend,
    weights_path: Path,
    source_path: Path,
) -> Run:
    pipeline, rank = record.pipeline, len(measures.sized.sizes)
    first = pipeline.tasks.get(next(iter(measures.graph.outputs)))
    ending = template("exported.py.jinja").render(
        torch=backend == "torch",
        weights=weights_path.name,
        labels=first.describe() if first else "",
        rank=rank if len(measures.graph.inputs) == 1 else 0,
        recipe=f"{pipeline.intensity.describe()} {pipeline.geometry.describe()}".strip(),
        scaling=pipeline.intensity.source(rank),
    )
    _with_weights(measures, backend, weights).save(weights_path)
    source_path.write_text(generate(measures, backend, ending.rstrip()).source, encoding="utf-8")
    loaded = runpy.run_path(str(source_path))["load_model"]()
    return lambda inputs: engine_class(backend).run_model(
        loaded, list(measures.graph.outputs), inputs
    )


def _write_onnx(measures: Measures, weights: Arrays, record: Record, path: Path) -> Run:
    with missing_extra("onnx", "writing ONNX"):
        from unetspec.backends.onnx.model import onnx_model
        from unetspec.engines.onnx_runtime import onnx_runner
    if sum(array.nbytes for array in weights.values()) > LARGEST_ONNX:
        raise UnetspecError("the weights are over 2 GB, which one ONNX file cannot hold")
    model = onnx_model(measures, weights)
    kept = record.model_dump(mode="json", include={"format_version", "pipeline"})
    kept["outputs"] = list(measures.graph.outputs)
    model.metadata_props.add(key="unetspec", value=json.dumps(kept))
    sizes = model.metadata_props.add(key="valid_sizes")
    sizes.value = "; ".join(str(axis.runs if axis else "unknown") for axis in measures.axes)
    path.write_bytes(model.SerializeToString())
    return onnx_runner(str(path))
