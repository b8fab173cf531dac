"""Runs generated PyTorch code."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unetspec.analysis.cost import weights_of
from unetspec.analysis.measures import Measures
from unetspec.backends import generate
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import (
    Array,
    Arrays,
    Engine,
    Gradients,
    Objective,
    Placement,
    Trainer,
    run_source,
)
from unetspec.engines.torch.compiling import Compiling
from unetspec.engines.torch.cpu import speed_up
from unetspec.engines.torch.cpu_functions import KeepingLayout
from unetspec.engines.torch.distributed import local_rank
from unetspec.engines.torch.strided_pointwise import guard_strided_pointwise
from unetspec.hardware import cpu_precision, gpu_precision_for

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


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
        self.model.to(self.target).eval()
        self.tensors: dict[str, Tensor] = {}
        for node, _ in measures.graph.ops():
            for weight in weights_of(measures.inference, node):
                module = self.model.get_submodule(generated.attribute_paths[node.path])
                tensor = self.tensors[f"{node.path}.{weight.name}"] = getattr(module, weight.name)
                if tensor.ndim in CHANNELS_LAST:
                    tensor.data = tensor.data.to(memory_format=CHANNELS_LAST[tensor.ndim])
        self.layout: AbstractContextManager[Any] = nullcontext()
        if self.device == "cpu":
            guard_strided_pointwise(self.model)
        if self.device == "cpu" and not placement.as_generated:
            self.layout = KeepingLayout(measures.graph)
            speed_up(self.model)
        self.compiling, self.seconds_run = Compiling(self.model, self.target, graphs=False), 0.0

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

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.target)

    def forward(self, model: nn.Module, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Channels last on both sides, which is a free view of PyTorch's channels-last format."""
        with ExitStack() as stack:
            if self.precision != "float32":
                stack.enter_context(
                    torch.autocast(self.target.type, getattr(torch, self.precision))
                )
            elif self.target.type == "cuda":
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            stack.enter_context(self.layout)
            result = model(*(x.movedim(-1, 1) for x in inputs))
        return _by_name(result, self.names)

    def run(self, *inputs: Array) -> dict[str, Array]:
        start = perf_counter()
        # A job that has already run this long is likely to run as long again.
        self.compiling.expect(self.seconds_run)
        with torch.inference_mode(), out_of_memory():
            tensors = list(map(self.tensor, inputs))
            outputs = self.compiling.run(lambda model: self.forward(model.eval(), tensors))
            arrays = {name: output.float().cpu().numpy() for name, output in outputs.items()}
        self.seconds_run += perf_counter() - start
        return arrays

    def gradients(
        self, inputs: Sequence[Array], cotangents: Arrays, training: bool = False
    ) -> Gradients:
        sources = [self.tensor(array).requires_grad_() for array in inputs]
        learned = {key: tensor for key, tensor in self.tensors.items() if tensor.requires_grad}
        outputs = self.forward(self.model.train(training), sources)
        total = torch.stack(
            [(outputs[n] * self.tensor(c)).sum() for n, c in cotangents.items()]
        ).sum()
        found = torch.autograd.grad(total, [*sources, *learned.values()], materialize_grads=True)
        arrays = list(map(to_numpy, found))
        return Gradients(
            {name: to_numpy(output) for name, output in outputs.items()},
            arrays[: len(sources)],
            dict(zip(learned, arrays[len(sources) :], strict=True)),
        )

    def training(self, objectives: Mapping[str, Objective]) -> AbstractContextManager[Trainer]:
        from unetspec.engines.torch.trainer import torch_training

        return torch_training(self, objectives)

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


@contextmanager
def out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise MemoryError from None
        raise


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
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
