"""Runs generated PyTorch code."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn

from unetspec.analysis.cost import weights_of
from unetspec.analysis.measures import Measures
from unetspec.backends import generate
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import (
    Arrays,
    Engine,
    Gradients,
    Placement,
    Pool,
    Trainer,
    failures_reported,
    run_source,
)
from unetspec.engines.torch.arrays import TorchOps
from unetspec.engines.torch.compiling import Compiling
from unetspec.engines.torch.cpu import guard_strided_pointwise
from unetspec.engines.torch.cpu_functions import KeepingLayout
from unetspec.engines.torch.cpu_layers import speed_up
from unetspec.engines.torch.distributed import local_rank
from unetspec.engines.torch.tf32 import TF32
from unetspec.hardware import cpu_precision, gpu_precision_for
from unetspec.ir.ops.base import weight_key
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.step import TrainingStep

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
MPS_LOCK = RLock()  # its one command queue is not safe for several threads


class TorchEngine(Engine):
    backend = "torch"

    def __init__(self, measures: Measures, placement: Placement, seed: int) -> None:
        self.target = _device(placement.device)
        self.device = str(self.target)
        self.precision = _precision(placement.precision, self.target)
        self.versions = {"torch": torch.__version__}
        self.measures, self.names = measures, list(measures.graph.outputs)
        generated = generate(measures, "torch")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.model: nn.Module = run_source(generated.source).build_model()
        self.model.to(self.target)
        self.tensors: dict[str, Tensor] = {}
        for node, _ in measures.graph.ops():
            for weight in weights_of(measures.inference, node):
                module = self.model.get_submodule(generated.attribute_paths[node.path])
                tensor = getattr(module, weight.name)
                self.tensors[weight_key(node.path, weight.name)] = tensor
                if tensor.ndim in CHANNELS_LAST:
                    tensor.data = tensor.data.to(memory_format=CHANNELS_LAST[tensor.ndim])
        self.layout: AbstractContextManager[Any] = nullcontext()
        if self.device == "cpu":
            guard_strided_pointwise(self.model)
        if self.device == "cpu" and not placement.as_generated:
            self.layout = KeepingLayout(measures.graph)
            speed_up(self.model)
        self.model.eval()
        self.xp = TorchOps(self.target)
        self.compiling = Compiling(self._infer, self.target)

    @staticmethod
    def sees_gpu() -> bool:
        return _device("auto").type != "cpu"

    def weights(self) -> dict[str, Array]:
        return {key: to_numpy(tensor) for key, tensor in self.tensors.items()}

    def set_weights(self, weights: Arrays) -> None:
        with torch.no_grad():
            for key in self.tensors.keys() & weights.keys():
                self.tensors[key].copy_(torch.tensor(weights[key]))

    def for_prediction(self) -> None:
        for tensor in self.tensors.values():
            if tensor.ndim > 1:  # autocast would convert each kernel at every call
                tensor.data = tensor.data.to(getattr(torch, self.precision))

    def save(self, path: Path) -> None:
        torch.save({key: own.contiguous() for key, own in self.model.state_dict().items()}, path)

    @staticmethod
    def run_model(model: Any, names: Sequence[str], inputs: Sequence[Array]) -> dict[str, Array]:
        with torch.inference_mode():
            result = model(*(torch.tensor(x).movedim(-1, 1) for x in inputs))
        return {name: to_numpy(y) for name, y in _by_name(result, names).items()}

    @contextmanager
    def running(self) -> Iterator[None]:
        with failures_reported(RuntimeError), ExitStack() as stack:
            if self.precision == "float32":
                stack.enter_context(TF32.off())
            if self.target.type == "cuda":  # or pinning memory would open the first card too
                stack.enter_context(torch.cuda.device(self.target))
            elif self.target.type == "mps":
                stack.enter_context(MPS_LOCK)
            yield

    def call(self, model: nn.Module, *inputs: Tensor) -> dict[str, Tensor]:
        """Channels last on both sides, which is a free view of PyTorch's channels-last format."""
        with self._autocast(), self.layout:
            result = model(*(x.movedim(-1, 1) for x in inputs))
        return _by_name(result, self.names)

    def _autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(self.target.type, getattr(torch, self.precision))

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        if self.model.training:
            self.model.eval()
        with torch.no_grad():
            outputs: dict[str, Tensor] = self.compiling.run(lambda infer: infer(*inputs))
        return outputs

    def _infer(self, *inputs: Tensor) -> dict[str, Tensor]:
        return {name: y.float() for name, y in self.call(self.model, *inputs).items()}

    def expect(self, seconds: float) -> None:
        self.compiling.expect(seconds)

    def gradients(
        self, inputs: Sequence[Array], cotangents: Arrays, training: bool = False
    ) -> Gradients:
        sources = [self.xp.upload(array).requires_grad_() for array in inputs]
        learned = {key: tensor for key, tensor in self.tensors.items() if tensor.requires_grad}
        with self.running():
            outputs = self.call(self.model.train(training), *sources)
            products = [(outputs[n] * self.xp.upload(c)).sum() for n, c in cotangents.items()]
            found = torch.autograd.grad(
                torch.stack(products).sum(), [*sources, *learned.values()], materialize_grads=True
            )
        arrays = list(map(to_numpy, found))
        return Gradients(
            {name: to_numpy(output) for name, output in outputs.items()},
            arrays[: len(sources)],
            dict(zip(learned, arrays[len(sources) :], strict=True)),
        )

    def training(self, step: TrainingStep, pool: Pool) -> AbstractContextManager[Trainer]:
        from unetspec.engines.torch.trainer import torch_training

        return torch_training(self, step, pool)

    def free_device_memory(self) -> int | None:
        return torch.cuda.mem_get_info(self.target)[0] if self.target.type == "cuda" else None


def _by_name(result: Any, names: Sequence[str]) -> dict[str, Tensor]:
    outputs = result if isinstance(result, dict) else {names[0]: result}
    return {name: output.movedim(1, -1) for name, output in outputs.items()}


def to_numpy(tensor: Tensor) -> Array:
    return (
        tensor.detach()
        .to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
        .numpy()
    )


def _device(name: str) -> torch.device:
    if name == "auto" and torch.cuda.is_available():  # ROCm goes by this name too
        name = "cuda"
    elif name == "auto":
        name = "mps" if torch.mps.is_available() else "cpu"
    device = torch.device(name.replace("gpu", "cuda"))
    if device.type == "cuda":
        index = local_rank() if device.index is None else device.index
        if index >= torch.cuda.device_count():
            raise UnetspecError(
                f"PyTorch sees {torch.cuda.device_count()} GPUs, so `{name}` is not there"
            )
        return torch.device("cuda", index)
    if device.type == "mps" and not torch.mps.is_available():
        raise UnetspecError("PyTorch sees no Apple GPU, so `mps` is not there")
    return device


def _precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return gpu_precision_for(torch.cuda.get_device_capability(device)[0])
    return cpu_precision() if device.type == "cpu" else "float32"
