"""What a GPU needs of a step and of a tile, shown without one."""

import sys
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import unetspec
from tests.prediction.exactness import in_blocks, job_on
from tests.support import TINY, array_ops, noise, stored_model
from tests.training.test_train import TWO_HEADS, history, train, write_volumes
from unetspec.engines import engine_class
from unetspec.engines.torch import compiling
from unetspec.engines.torch import engine as torch_engine
from unetspec.engines.torch.arrays import TorchOps
from unetspec.engines.torch.cuda_graph import WARM_UP_STEPS, GraphedStep
from unetspec.engines.torch.trainer import TorchTrainer
from unetspec.train.job import TrainingJob
from unetspec.train.loop import Loop

CARD_BYTES = 2**33


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        self.calls.append((function, arguments, keywords or {}, result))
        return result

    def on_host(self):
        leaves = (leaf for call in self.calls for leaf in tree_leaves(call[1:]))
        return [x for x in leaves if isinstance(x, torch.Tensor) and x.is_cpu and x.ndim]


def sgd(weights, gradients, *moments, lr, **settings):
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.addcmul_(gradient, lr, value=-1)


@pytest.fixture
def meta(monkeypatch):
    """The meta device holds no values, so it raises on a read-back, and on mixed devices."""
    monkeypatch.setattr(torch_engine, "_device", lambda name: torch.device("meta"))
    monkeypatch.setattr(torch_engine.TorchEngine, "free_device_memory", lambda self: CARD_BYTES)
    adam = sys.modules[torch.optim.Adam.__module__]
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda tensor: None)
    # The fused optimiser has no meta kernel. This one reads the same tensors.
    monkeypatch.setattr(torch, "_fused_adamw_", sgd)


class Done(Exception):
    pass


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("name", ["two heads", "unet2d", "segnet", "nnunet3d", "attention_unet3d"])
def test_a_step_stays_on_the_device(meta, cells, tmp_path, monkeypatch, name, resident):
    seen = Operations()

    def two_steps(loop):
        batch = loop.draw(range(loop.batch))
        assert ("pixels" in batch) != resident
        loop.trainer.step(batch, 0.1, 0)
        monkeypatch.setattr(loop.trainer, "update", seen_by(loop.trainer.update))
        loop.trainer.step(batch, 0.1, 1)
        raise Done

    def seen_by(update):
        def watched():
            with seen:
                return update()

        return watched

    monkeypatch.setattr(Loop, "run", two_steps)
    monkeypatch.setattr(TrainingJob, "_save", lambda self, trainer: True)
    monkeypatch.setattr(TrainingJob, "_starting_weights", lambda self, measures: {})
    if not resident:
        monkeypatch.setattr(TrainingJob, "_data_fits_on_device", lambda self: False)
    if "3d" in name:
        write_volumes(cells := tmp_path)
    text = TWO_HEADS if name == "two heads" else unetspec.load(name).text
    with pytest.raises(Done):
        train(cells, tmp_path / "model", text, {"width": 2}, backend="torch")
    names = {str(call[0]) for call in seen.calls}
    assert {"aten.index.Tensor", "aten.convolution_backward.default"} <= names
    assert "aten.addcmul_.default" in names and not seen.on_host()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("norm", "flips"), [("batch_norm", True), ("instance_norm", False)])
def test_pixels_go_up_as_stored_and_only_labels_come_back(
    meta, tmp_path, monkeypatch, dtype, norm, flips
):
    model, image = stored_model(tmp_path, TINY, norm=norm), np.ones((71, 90), dtype)
    uploads, fetched, upload = [], [], TorchOps.upload
    monkeypatch.setattr(TorchOps, "upload", lambda xp, x: uploads.append(x) or upload(xp, x))
    monkeypatch.setattr(TorchOps, "fetch", lambda xp, compute: fetched.extend(compute()))
    job = job_on(model, image, backend="torch", flips=flips)
    job.start(job.image.everything)
    assert {(x.shape, x.dtype) for x in uploads if x.size > 500} == {((71, 90, 1), np.dtype(dtype))}
    labels, checksum = fetched
    assert (labels.device.type, labels.dtype, labels.shape) == ("meta", torch.uint8, (71, 90, 1))
    assert checksum.shape == (1,)


class RecordedGraph:
    """Replays operations as a CUDA graph does: on the same tensors, with the same scalars."""

    replays = 0

    @contextmanager
    def capture(self, **options):
        with Operations() as self.operations:
            yield
        self.has_just_run = True  # a real capture would not have run them

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        calls = () if self.has_just_run else self.operations.calls
        self.has_just_run = False
        for function, arguments, keywords, result in calls:
            assert function is not torch.ops.aten._local_scalar_dense.default
            if function.is_view or function.namespace != "aten":
                continue
            again = function(*arguments, **keywords)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.data.copy_(new)


def test_a_replayed_step_is_the_step(cells, tmp_path, monkeypatch):
    monkeypatch.setattr(torch_engine, "speed_up", lambda model: None)
    options = {"params": {"drop": 0.2}, "backend": "torch", "steps": 10}
    eager = train(cells, tmp_path / "eager", TWO_HEADS, **options)
    stream = SimpleNamespace(wait_stream=lambda other: None)
    for name, stand_in in {
        "Stream": lambda device: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "device": nullcontext,
        "CUDAGraph": RecordedGraph,
        "graph": RecordedGraph.capture,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(TorchTrainer, "_launcher", lambda self: GraphedStep(self._update, None))
    replayed = train(cells, tmp_path / "replayed", TWO_HEADS, **options)
    assert RecordedGraph.replays == 10 - WARM_UP_STEPS
    for key, array in eager.weights.items():
        np.testing.assert_array_equal(replayed.weights[key], array, key)


def test_resident_data_gives_the_run_of_streamed_data(cells, tmp_path, monkeypatch, backend):
    train(cells, tmp_path / "streamed", TWO_HEADS, backend=backend)
    monkeypatch.setattr(engine_class(backend), "free_device_memory", lambda self: CARD_BYTES)
    drawn, run = [], Loop.run
    monkeypatch.setattr(Loop, "run", lambda loop: drawn.append(loop.draw.__name__) or run(loop))
    train(cells, tmp_path / "resident", TWO_HEADS, backend=backend)
    assert drawn == ["resident"]
    a, b = ([row["loss"] for row in history(tmp_path / n)] for n in ("streamed", "resident"))
    assert a == b


def test_losses_are_fetched_in_batches(cells, tmp_path, monkeypatch):
    fetched, losses = [], TorchTrainer.losses
    monkeypatch.setattr("unetspec.train.loop.ROUND_SECONDS", 1e6)
    monkeypatch.setattr(
        TorchTrainer, "losses", lambda own: fetched.append(len(own.pending)) or losses(own)
    )
    train(cells, tmp_path, backend="torch", steps=33)
    assert fetched == [1, 16, 8, 4, 2, 1, 1] and len(history(tmp_path)) == 33


@pytest.mark.filterwarnings("ignore:blending")
@pytest.mark.parametrize("norm", ["batch_norm", "instance_norm"])
@pytest.mark.parametrize("head", [{}, {"classes": 2}, {"classes": 3, "head": "softmax"}])
def test_the_pipeline_on_a_frameworks_tensors_gives_numpys_result(tmp_path, backend, norm, head):

    values = (0, 7, 300)[: 2 if not head else 3]
    model = stored_model(tmp_path, TINY, values, norm=norm, **head)
    image = (40000 + 300 * noise(2, 37, 50)).astype(np.uint16)
    results = []
    for xp in ("numpy", backend):
        runner = "openvino" if xp == "numpy" else backend
        model._predictor({"backend": runner}).engine.xp = array_ops(xp)
        jobs = (
            job_on(model, image, backend=runner, flips=True, probabilities=wanted)
            for wanted in (True, False)
        )
        results.append([in_blocks(job, (2, 20, 50)) for job in jobs])
    (expected, expected_labels), (found, labels) = results
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert labels.dtype == expected_labels.dtype and (labels == expected_labels).mean() > 0.999


def test_a_step_compiles_as_one_graph_up_to_its_losses(cells, tmp_path, monkeypatch, recwarn):
    graphs, compile = [], torch.compile

    def losses(folder):
        train(cells, tmp_path / folder, TWO_HEADS, backend="torch", steps=14, patch=32)
        return [float(row["loss"]) for row in history(tmp_path / folder)]

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    # As on a GPU, which has none of the CPU's own layers.
    monkeypatch.setattr(torch_engine, "KeepingLayout", lambda graph: nullcontext())
    monkeypatch.setattr(torch_engine, "speed_up", lambda model: None)
    expected = losses("eager")
    monkeypatch.setattr(compiling, "DEVICES", ("cpu",))
    monkeypatch.setattr(compiling, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(torch, "compile", partial(compile, fullgraph=True, backend=counting))
    assert losses("compiled") == pytest.approx(expected, rel=1e-5)
    assert len(graphs) == 1 and not [w for w in recwarn if "going on without" in str(w.message)]
