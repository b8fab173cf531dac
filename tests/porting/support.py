"""Runs a model, and sends one out to a format and back."""

import runpy

import numpy as np
import torch

import unetspec
from tests.support import noise
from unetspec.engines import open_engine
from unetspec.engines.base import REFERENCE
from unetspec.verify import difference, small_size


def outputs(model, *inputs, backend="torch"):
    engine = open_engine(model._stored.compiled.checked(), backend, REFERENCE)
    engine.set_weights(model.weights)
    return list(engine.run(*inputs).values())


def assert_close(found, expected, tolerance=1e-4):
    expected = expected if isinstance(expected, list | tuple) else [expected]
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert difference(np.asarray(theirs), ours) < tolerance, index


def inputs_for(model):
    measures = model._stored.compiled.measures()
    sized = measures.inference.at(small_size(measures))
    return [noise(1, *sized.concrete(name)) for name in measures.graph.inputs]


def round_trip(model, to, folder):
    """The model that comes back, and the largest difference on the way."""
    written = model.export(to, folder)
    inputs = inputs_for(model)
    if to == "torch":
        module = runpy.run_path(str(folder / "model.py"))["load_model"]()
        back = unetspec.from_torch(module, [torch.tensor(x).movedim(-1, 1) for x in inputs])
    else:
        back = unetspec.import_file(folder / f"model.{to}")
    pairs = zip(outputs(model, *inputs), outputs(back, *inputs), strict=True)
    return back, max(*written.differences.values(), *(difference(*pair) for pair in pairs))
