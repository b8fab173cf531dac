"""A model ready to run on images."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import combinations
from math import prod

from unetspec.analysis.cost import weight_shapes
from unetspec.analysis.measures import Measures
from unetspec.analysis.shapes import input_channels
from unetspec.diagnostics import UsageError, did_you_mean, listed
from unetspec.engines.base import Placement, Runner
from unetspec.engines.runners import open_runner
from unetspec.hardware import free_memory, return_freed_memory, reusing_memory, used_memory
from unetspec.pipeline.arrays import Tensor
from unetspec.pipeline.pipeline import require_image_to_image
from unetspec.pipeline.tasks.base import ResultType
from unetspec.predict.planner import Budget, Costs, Mode, Planner
from unetspec.store.folder import StoredModel
from unetspec.store.record import Record

# Measured against the processes' peaks; benchmarks/large_images.py repeats that.
KERNEL_RESERVE = {"torch": 120_000_000, "keras": 250_000_000, "openvino": 120_000_000}
NETWORK_COST = {"torch": 1.15, "keras": 1.6, "openvino": 1.1}
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 2**17, 2**22
TRIAL_SIZE = {1: 2**14, 2: 256, 3: 48}


@dataclass(frozen=True)
class Options:
    output: str | None = None
    probabilities: bool = False
    memory: int | None = None
    tiling: Mode = "auto"
    flips: bool = False


def output_named(measures: Measures, name: str | None) -> str:
    outputs = measures.graph.outputs
    if name is not None and name not in outputs:
        hint = did_you_mean(name, outputs) or f"it has {listed(outputs)}"
        raise UsageError(f"the model has no output `{name}`; {hint}")
    return name or next(iter(outputs))


def open_network(
    model: StoredModel, output: str, backend: str | None, placement: Placement
) -> Runner:
    measures = model.compiled.measures()
    require_image_to_image(measures, output)
    trained_on = model.record.training.backend if model.record.training else None
    network = model.record.pipeline.network(measures, [output])
    return open_runner(network, model.weights, backend, trained_on, placement)


class Predictor:
    """`engine` gives the output as `Pipeline.network` describes it, perhaps among others."""

    def __init__(
        self,
        measures: Measures,
        record: Record,
        engine: Runner,
        options: Options,
        in_float32: Callable[[], "Predictor"] | None = None,
    ) -> None:
        """`in_float32` is for images that the engine's precision does not suit."""
        self.record, self.pipeline, self.options = record, record.pipeline, options
        self.engine, self.in_float32 = engine, in_float32
        self.output = output_named(measures, options.output)
        self.task = self.pipeline.task(self.output)
        self.rank = len(measures.sized.sizes)
        self.channels = input_channels(measures.graph)
        self.width = measures.inference.shapes[measures.graph.outputs[self.output]].channels
        self.device_memory = engine.free_device_memory()
        self.planner = Planner(
            self.pipeline.network(measures, [self.output]),
            record.training.patch if record.training else None,
            self._costs(),
        )
        self.most_pixels: int | None = None  # learned from running out of memory
        self.precision_holds: dict[object, bool] = {}  # learned from trials, by the input's scale
        if options.memory is not None:
            return_freed_memory()
        self.baseline = used_memory() + KERNEL_RESERVE[engine.backend]

    def _costs(self) -> Costs:
        narrow = 1 if self.engine.precision == "float32" else 0.6
        copies = 5 if self.options.probabilities or self.options.flips else 3
        buffers = 4 * (4 * self.channels + copies * self.width + 1)
        batch = CPU_BATCH_PIXELS if self.device_memory is None else GPU_BATCH_PIXELS
        return Costs(
            self.engine.measures.inference,
            NETWORK_COST[self.engine.backend] * narrow,
            buffers,
            batch,
        )

    def budget(self, held: int) -> Budget:
        limit, host = self.options.memory, free_memory() // 2
        if self.device_memory is not None:
            weights = 8 * sum(map(prod, weight_shapes(self.planner.measures.inference).values()))
            return Budget(
                host, int(0.9 * self.device_memory) if limit is None else limit - weights, weights
            )
        in_use = self.baseline + held
        return Budget(host if limit is None else limit - in_use, None, in_use)

    def memory_scope(self, is_long: bool) -> AbstractContextManager[None]:
        """Without a budget, a long job on a CPU keeps its tiles' pages for the next tile."""
        keeps = is_long and self.options.memory is None and self.engine.backend != "openvino"
        return reusing_memory() if keeps else nullcontext()

    def run(self, tiles: Tensor) -> Tensor:
        return self.engine.forward(tiles)[self.output]

    def trial_tile(self) -> tuple[int, ...]:
        """A modest size that the network takes."""
        frames = self.planner.frames((TRIAL_SIZE[self.rank],) * self.rank)
        if frames is None:
            return tuple(size or 0 for size in self.planner.measures.sized.sizes)
        return tuple(frame.padded for frame in frames)

    def mirrors(self) -> list[tuple[int, ...]]:
        """The flips to average over: those that training used, which spare sided labels."""
        training = self.record.training
        axes = (training.flips if training else range(self.rank)) if self.options.flips else ()
        return [chosen for count in range(len(axes) + 1) for chosen in combinations(axes, count)]

    def result_type(self) -> ResultType:
        return self.task.result_type(self.width, self.options.probabilities)
