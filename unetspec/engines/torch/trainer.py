"""Training steps in PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, distributed, nn

from unetspec.engines import base
from unetspec.engines.base import Array, Arrays, Objective, Team, Trainer
from unetspec.engines.torch.compiling import Compiling
from unetspec.engines.torch.distributed import joined, shared, sum_over_team
from unetspec.engines.torch.engine import TorchEngine, out_of_memory, to_numpy

MOMENTS = {"first": "exp_avg", "second": "exp_avg_sq"}


class TorchMath:
    def __init__(self, device: torch.device, together: bool = False) -> None:
        self.device, self.together = device, together
        self._constants: dict[tuple[float, ...], Tensor] = {}

    def float32(self, x: Tensor) -> Tensor:
        return x.float()

    def constant(self, values: Sequence[float]) -> Tensor:
        if (key := tuple(values)) not in self._constants:
            self._constants[key] = self.tensor(values)
        return self._constants[key]

    def tensor(self, values: Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def one_hot(self, labels: Tensor, classes: int) -> Tensor:
        return (labels == torch.arange(classes, dtype=labels.dtype, device=self.device)).float()

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def abs(self, x: Tensor) -> Tensor:
        return x.abs()

    def log_sigmoid(self, x: Tensor) -> Tensor:
        return F.logsigmoid(x)

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(-1)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), -1)

    def sum_channels(self, x: Tensor) -> Tensor:
        return x.sum(-1, keepdim=True)

    def total(self, x: Tensor) -> Tensor:
        own = x.sum(tuple(range(x.ndim - 1)))
        return sum_over_team(own) if self.together else own


class TorchTrainer(Trainer):
    def __init__(
        self, engine: TorchEngine, objectives: Mapping[str, Objective], team: Team
    ) -> None:
        self.engine, self.objectives, self.team = engine, objectives, team
        self.math = TorchMath(engine.target, team.size > 1)
        model = shared(engine.model, engine.target) if team.size > 1 else engine.model
        self.compiling = Compiling(model, engine.target, graphs=team.size == 1)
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
        self.scaler = torch.GradScaler(engine.target.type, enabled=engine.precision == "float16")

    def expect(self, seconds: float) -> None:
        self.compiling.expect(seconds)

    def _gradients(self, images: Tensor, targets: Mapping[str, Tensor], model: nn.Module) -> Tensor:
        """Returns each output's loss."""
        outputs = self.engine.forward(model.train(), [images])
        losses = torch.cat(
            [
                loss(self.math, outputs[name], targets[name])
                for name, (loss, _) in self.objectives.items()
            ]
        )
        weights = self.math.constant([objective.weight for objective in self.objectives.values()])
        torch.autograd.backward(self.scaler.scale(losses @ weights))
        return losses

    def step(self, images: Array, targets: Arrays, rate: float, seed: int) -> dict[str, float]:
        torch.manual_seed(seed)
        self.optimiser.param_groups[0]["lr"] = rate
        with out_of_memory():
            # A copy to the card waits for its work to end, so all are made first.
            wanted = {name: self.engine.tensor(array) for name, array in targets.items()}
            losses = self.compiling.run(
                partial(self._gradients, self.engine.tensor(images), wanted)
            )
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.learned.values(), base.LARGEST_GRADIENT)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return dict(zip(self.objectives, losses.tolist(), strict=True))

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
                state["step"] = self.math.tensor([steps])[0]
                for moment, name in MOMENTS.items():
                    # The fused kernel needs the weight's own memory layout.
                    state[name] = torch.empty_like(tensor).copy_(
                        torch.tensor(moments[f"{moment}.{key}"])
                    )

    def agree(self, values: list[float]) -> list[float]:
        if self.team.size == 1:
            return values
        distributed.all_reduce(largest := self.math.tensor(values), distributed.ReduceOp.MAX)
        return list(largest.tolist())


@contextmanager
def torch_training(engine: TorchEngine, objectives: Mapping[str, Objective]) -> Iterator[Trainer]:
    # Every patch has one size, so cuDNN's search for the fastest kernel pays.
    searched, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with joined(engine.target) as team, torch.random.fork_rng(devices=[]):
            yield TorchTrainer(engine, objectives, team)
    finally:
        torch.backends.cudnn.benchmark = searched
