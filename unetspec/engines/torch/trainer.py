"""Training steps in PyTorch. No step reads a value back, so the host runs ahead of the card."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import torch
from torch import Tensor, distributed

from unetspec.engines import base
from unetspec.engines.base import Arrays, Pool, ProcessGroup, Trainer
from unetspec.engines.torch.arrays import TorchOps
from unetspec.engines.torch.compiling import Compiling, Function
from unetspec.engines.torch.cuda_graph import GraphedStep
from unetspec.engines.torch.distributed import joined, shared
from unetspec.engines.torch.engine import TorchEngine, to_numpy
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.patches import POOL_KEYS
from unetspec.pipeline.step import TrainingStep

MOMENTS = {"first": "exp_avg", "second": "exp_avg_sq"}


class TorchTrainer(Trainer):
    def __init__(
        self, engine: TorchEngine, step: TrainingStep, pool: Pool, group: ProcessGroup
    ) -> None:
        self.engine, self.pool, self.group, self.device = engine, pool, group, engine.target
        self.xp = TorchOps(self.device, in_group=group.size > 1)
        self.pipeline = step.on(self.xp)
        self.model = shared(engine.model, self.device) if group.size > 1 else engine.model
        self.model.train()
        # A step reads these, and the host refills them, since a CUDA graph fixes their addresses.
        self.batch: dict[str, Tensor] = dict(pool.resident)
        self.rate = self.xp.zeros(())
        self.pending: list[Tensor] = []
        self.learned = {
            key: tensor for key, tensor in engine.tensors.items() if tensor.requires_grad
        }
        self.optimiser = torch.optim.AdamW(
            self.learned.values(),
            betas=base.ADAM_BETAS,
            eps=base.ADAM_EPSILON,
            weight_decay=base.WEIGHT_DECAY,
            fused=True,
        )
        self.optimiser.param_groups[0]["lr"] = self.rate
        self.scaler = torch.GradScaler(self.device.type, enabled=engine.precision == "float16")
        self.compiling = Compiling(self._losses, self.device)
        self.update = self._launcher()

    def _launcher(self) -> Callable[[], Tensor]:
        # DistributedDataParallel reads back which weights had gradients, which no graph can.
        if self.xp.is_cuda and self.group.size == 1:
            return GraphedStep(self._update, self.device)
        return self._update

    def expect(self, seconds: float) -> None:
        if self.compiling.expect(seconds):
            self.update = self._launcher()

    def step(self, batch: Arrays, rate: float, seed: int) -> None:
        if not self.engine.model.training:  # it has just been validated
            self.model.train()
        with self.engine.running():
            for key, array in batch.items():
                self._refill(key, array)
            self.rate.fill_(rate)
            _seed(self.device, seed)
            self.pending.append(self.update().clone())

    def _refill(self, key: str, array: Array) -> None:
        source = self.xp.staged(array)
        if key not in self.batch:
            rows = self.pool.rows if key in POOL_KEYS else len(array)
            self.batch[key] = source.new_empty((rows, *array.shape[1:]), device=self.device)
        self.batch[key][: len(array)].copy_(source, non_blocking=self.xp.is_cuda)

    def _losses(self, batch: dict[str, Tensor]) -> Tensor:
        network = partial(self.engine.call, self.model)
        losses: Tensor = self.pipeline.losses(self.xp, network, batch)
        return losses

    def _gradients(self, losses_of: Function) -> Tensor:
        self.optimiser.zero_grad()
        losses: Tensor = losses_of(self.batch)
        torch.autograd.backward(self.scaler.scale(self.pipeline.total(self.xp, losses)))
        return losses.detach()

    def _update(self) -> Tensor:
        losses = self.compiling.run(self._gradients)
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.learned.values(), base.LARGEST_GRADIENT)
        if self.xp.is_cuda:  # the fused kernel is the same either way, but PyTorch checks the flag
            self.optimiser.param_groups[0]["capturable"] = torch.cuda.is_current_stream_capturing()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return losses

    def losses(self) -> list[list[float]]:
        found, self.pending = self.pending, []
        with self.engine.running():
            return torch.stack(found).tolist()

    def moments(self) -> dict[str, Array]:
        return {
            f"{moment}.{key}": to_numpy(state[name])
            for key, tensor in self.learned.items()
            if (state := self.optimiser.state.get(tensor))
            for moment, name in MOMENTS.items()
        }

    def restore(self, moments: Arrays, steps: int) -> None:
        for key, tensor in self.learned.items():
            if f"first.{key}" in moments:
                state = self.optimiser.state[tensor]
                state["step"] = self.xp.zeros(()) + steps
                for moment, name in MOMENTS.items():
                    # The fused kernel needs the weight's own memory layout.
                    state[name] = torch.empty_like(tensor).copy_(
                        torch.tensor(moments[f"{moment}.{key}"])
                    )

    def close(self) -> None:
        """Frees the card now, and not when the garbage collector finds the cycles."""
        self.optimiser.zero_grad()
        del self.update, self.compiling, self.optimiser, self.batch, self.pool

    def agree(self, values: list[float]) -> list[float]:
        if self.group.size == 1:
            return values
        largest = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(largest, distributed.ReduceOp.MAX)
        return largest.tolist()


def _seed(device: torch.device, seed: int) -> None:
    """Only that device's generator, from which a replayed graph takes its seed too."""
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


@contextmanager
def torch_training(engine: TorchEngine, step: TrainingStep, pool: Pool) -> Iterator[Trainer]:
    # Every patch has one size, so cuDNN's search for the fastest kernel pays.
    cudnn, device = torch.backends.cudnn, engine.target
    searched = cudnn.benchmark
    cudnn.benchmark = searched or not cudnn.deterministic
    cards = [device] if device.type == "cuda" else []
    try:
        with (
            joined(device) as group,
            torch.random.fork_rng(cards),
            closing(TorchTrainer(engine, step, pool, group)) as trainer,
        ):
            yield trainer
    finally:
        cudnn.benchmark = searched
