"""Helpers that several test files share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import unetspec
from unetspec.analysis.compiled import compile_spec
from unetspec.api.network import Network
from unetspec.diagnostics import SpecError
from unetspec.engines import engine_class, open_engine
from unetspec.engines.base import REFERENCE
from unetspec.pipeline.arrays import NUMPY
from unetspec.pipeline.intensity import Intensity
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.pipeline import Pipeline
from unetspec.pipeline.tasks import Head, ValuesTask, imported_task
from unetspec.reports.check import Report
from unetspec.spec.yaml_tree import decode
from unetspec.store import folder as store
from unetspec.store.record import Record
from unetspec.verify import random_weights

ROOT = Path(__file__).parents[1]
EXACT = {"device": "cpu", "precision": "float32"}

TINY = """\
name: tiny
inputs: {image: [32, 32, channels]}
params: {channels: 1, classes: 1, width: 8, norm: batch_norm, head: sigmoid, drop: 0}
defaults:
  conv: {kernel: 3, padding: same, norm: norm, activation: relu}
layers:
  - {name: top, op: conv, filters: width}
  - {op: max_pool, kernel: 2}
  - {op: conv, repeat: 2, filters: width * 2}
  - {op: dropout, rate: drop}
  - {op: conv_transpose, filters: width, kernel: 3, stride: 2, padding: same}
  - {op: concat, from: [prev, top]}
  - {op: conv, filters: width}
  - {name: mask, op: conv, filters: classes, kernel: 1, norm: none, activation: head}
"""


def spec(*rows, shape="[32, 32, 1]", more=""):
    """A spec's text, with the first row on line 4."""
    lines = "".join(f"  - {{{row}}}\n" for row in rows)
    return f"name: net\ninputs: {{image: {shape}}}\nlayers:\n{lines}{more}"


def report(text, *arguments, params=None, **options):
    try:
        data = text.encode() if isinstance(text, str) else text
        network = Network(compile_spec(decode(data, "net.yaml"), params or {}))
    except SpecError as error:
        return Report("net", error.diagnostics)
    return network.check(*arguments, **options)


def codes(found):
    return [diagnostic.code for diagnostic in found.diagnostics]


def engine_for(text, backend, weights=None):
    engine = open_engine(unetspec.loads(text)._compiled.checked(), backend, REFERENCE)
    engine.set_weights(weights or {})
    return engine


def array_ops(name):
    if name == "numpy":
        return NUMPY
    engine_class(name)
    if name == "keras":
        from unetspec.engines.keras.arrays import KerasOps

        return KerasOps()
    import torch

    from unetspec.engines.torch.arrays import TorchOps

    return TorchOps(torch.device("cpu"))


def stored_model(folder, text, values=(0, 255), record=None, intensity=None, **params):
    """A model with random weights. With `values=None`, `predict` gives its raw output."""
    text = text if isinstance(text, str) else json.dumps(text)
    measures = unetspec.loads(text, **params)._compiled.checked()
    labels = Labels(values=values) if isinstance(values, tuple) else values
    tasks = {
        name: imported_task(Head.of(measures, name), labels) if labels else ValuesTask()
        for name in measures.graph.outputs
    }
    pipeline = Pipeline(intensity=intensity or Intensity(normalise="image"), tasks=tasks)
    store.start_model(
        folder, text.encode(), Record(params=params, pipeline=pipeline, **record or {})
    )
    store.write_tensors(folder / store.WEIGHTS, random_weights(measures, np.random.default_rng(0)))
    return unetspec.load_model(folder, **EXACT)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def blobs(values, shape=(24, 32)):
    """Stripes of these values."""
    stripes = np.array(values)[np.arange(shape[-1]) * len(values) // shape[-1]]
    return np.ascontiguousarray(np.broadcast_to(stripes, (*shape, *stripes.shape[1:])))


def save(path, array, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        return np.save(path, array)
    picture = Image.fromarray(array if array.dtype == np.uint16 else array.astype(np.uint8))
    if palette:
        picture.putpalette(palette)
    return picture.save(path)


def python(*arguments, check=True, **options):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result
