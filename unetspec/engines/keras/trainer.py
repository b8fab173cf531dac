"""Training steps in Keras."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from unetspec.engines import base
from unetspec.engines.base import Arrays, Pool, Trainer
from unetspec.engines.keras.arrays import KerasOps
from unetspec.engines.keras.engine import KerasEngine, to_keras_layout, to_torch_layout
from unetspec.pipeline.arrays import Array, Tensor
from unetspec.pipeline.patches import POOL_KEYS, Batch
from unetspec.pipeline.step import TrainingStep


class WithPipeline(keras.Model):  # type: ignore[misc]
    """The network with all that surrounds it, so that Keras compiles them as one step."""

    def __init__(self, engine: KerasEngine, step: TrainingStep) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.network = engine.model
        xp = KerasOps()
        step = step.on(xp)

        def network(images: Tensor) -> Mapping[str, Tensor]:
            return engine.by_name(engine.model(images, training=True))

        # As functions, since Keras would rebuild any container that it finds among attributes.
        self.output_losses: Callable[[Batch], Tensor] = lambda x: step.losses(xp, network, x)
        self.total_loss: Callable[[Tensor], Tensor] = lambda losses: step.total(xp, losses)
        self.built = True

    def call(self, batch: Batch) -> Tensor:
        return self.output_losses(batch)

    def compute_loss(
        self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        return self.total_loss(y_pred)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        losses = keras.ops.unstack(keras.ops.stop_gradient(y_pred))
        return {str(index): loss for index, loss in enumerate(losses)}


class KerasTrainer(Trainer):
    def __init__(self, engine: KerasEngine, step: TrainingStep, pool: Pool) -> None:
        self.engine, self.pool, self.outputs = engine, pool, len(step.objectives)
        self.pending: list[list[float]] = []
        with engine.running():
            self.model = WithPipeline(engine, step)
            self.optimiser = keras.optimizers.AdamW(
                weight_decay=base.WEIGHT_DECAY,
                beta_1=base.ADAM_BETAS[0],
                beta_2=base.ADAM_BETAS[1],
                epsilon=base.ADAM_EPSILON,
                global_clipnorm=base.LARGEST_GRADIENT,
            )
            optimiser = self.optimiser
            if engine.precision == "float16":
                optimiser = keras.optimizers.LossScaleOptimizer(optimiser)
            self.model.compile(optimiser)
            optimiser.build(self.model.trainable_variables)
        layers = engine.model.layers
        self.generators = [
            layer.seed_generator.state for layer in layers if hasattr(layer, "seed_generator")
        ]

    def step(self, batch: Arrays, rate: float, seed: int) -> None:
        inputs = {**batch, **self.pool.resident}
        for key in batch.keys() & POOL_KEYS:  # a compiled step takes one shape
            inputs[key] = np.pad(batch[key], [(0, self.pool.rows - len(batch[key])), (0, 0)])
        with self.engine.running():
            self.optimiser.learning_rate = rate
            for index, state in enumerate(self.generators):
                state.assign(np.array([seed, index], state.dtype))
            logs = self.model.train_on_batch(inputs, return_dict=True)
        self.pending.append([float(logs[str(index)]) for index in range(self.outputs)])

    def losses(self) -> list[list[float]]:
        found, self.pending = self.pending, []
        return found

    def _moments(self) -> dict[str, Any]:
        # Keras names no moment after its weight, but keeps them in the weights' order.
        keys = {id(variable): key for key, variable in self.engine.variables.items()}
        order = [keys[id(variable)] for variable in self.model.trainable_variables]
        state = {"first": self.optimiser._momentums, "second": self.optimiser._velocities}
        return {
            f"{moment}.{key}": variable
            for moment, variables in state.items()
            for key, variable in zip(order, variables, strict=True)
        }

    def moments(self) -> dict[str, Array]:
        return {key: to_torch_layout(variable.value) for key, variable in self._moments().items()}

    def restore(self, moments: Arrays, steps: int) -> None:
        with self.engine.running():
            self.optimiser.iterations.assign(steps)
            for key, variable in self._moments().items():
                if key in moments:
                    variable.assign(to_keras_layout(moments[key]))
