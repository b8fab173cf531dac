"""Training steps in Keras."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from unetspec.engines import base
from unetspec.engines.base import Array, Arrays, Objective, Tensor, Trainer
from unetspec.engines.keras.engine import KerasEngine, to_keras_layout, to_torch_layout


class KerasMath:
    def float32(self, x: Tensor) -> Tensor:
        return ops.cast(x, "float32")

    def constant(self, values: Sequence[float]) -> Tensor:
        return ops.convert_to_tensor(np.array(values, np.float32))

    def one_hot(self, labels: Tensor, classes: int) -> Tensor:
        return self.float32(ops.equal(self.float32(labels), self.constant(range(classes))))

    def exp(self, x: Tensor) -> Tensor:
        return ops.exp(x)

    def abs(self, x: Tensor) -> Tensor:
        return ops.abs(x)

    def log_sigmoid(self, x: Tensor) -> Tensor:
        return ops.log_sigmoid(x)

    def log_softmax(self, x: Tensor) -> Tensor:
        return ops.log_softmax(x)

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return ops.concatenate(parts, -1)

    def sum_channels(self, x: Tensor) -> Tensor:
        return ops.sum(x, -1, keepdims=True)

    def total(self, x: Tensor) -> Tensor:
        return ops.sum(x, tuple(range(len(x.shape) - 1)))


def _keras_loss(objective: Objective, target: Tensor, output: Tensor) -> Tensor:
    return objective.loss(KerasMath(), output, target)


class KerasTrainer(Trainer):
    def __init__(self, engine: KerasEngine, objectives: Mapping[str, Objective]) -> None:
        self.engine, self.objectives = engine, objectives
        model = engine.model
        losses = {name: partial(_keras_loss, objective) for name, objective in objectives.items()}
        weights = {name: objective.weight for name, objective in objectives.items()}
        with engine.placed():
            self.optimiser = keras.optimizers.AdamW(
                weight_decay=base.WEIGHT_DECAY,
                beta_1=base.ADAM_BETAS[0],
                beta_2=base.ADAM_BETAS[1],
                epsilon=base.ADAM_EPSILON,
                global_clipnorm=base.LARGEST_GRADIENT,
            )
            model.compile(self.optimiser, self._packed(losses), loss_weights=self._packed(weights))
            model.optimizer.build(model.trainable_variables)
        self.generators = [
            layer.seed_generator.state for layer in model.layers if hasattr(layer, "seed_generator")
        ]

    def _packed(self, by_output: Mapping[str, Any]) -> Any:
        return dict(by_output) if len(by_output) > 1 else next(iter(by_output.values()))

    def step(self, images: Array, targets: Arrays, rate: float, seed: int) -> dict[str, float]:
        model = self.engine.model
        with self.engine.placed():
            self.optimiser.learning_rate = rate
            for index, state in enumerate(self.generators):
                state.assign(np.array([seed, index], state.dtype))
            model.reset_metrics()
            logs = model.train_on_batch(images, self._packed(targets), return_dict=True)
        if len(self.objectives) == 1:
            ((name, objective),) = self.objectives.items()
            return {name: float(logs["loss"]) / objective.weight}
        return {name: float(logs[f"{name}_loss"]) / o.weight for name, o in self.objectives.items()}

    def _moments(self) -> dict[str, Any]:
        # Keras names no moment after its weight, but keeps them in the weights' order.
        keys = {id(variable): key for key, variable in self.engine.variables.items()}
        order = [keys[id(variable)] for variable in self.engine.model.trainable_variables]
        state = {"first": self.optimiser._momentums, "second": self.optimiser._velocities}
        return {
            f"{moment}.{key}": variable
            for moment, variables in state.items()
            for key, variable in zip(order, variables, strict=True)
        }

    def moments(self) -> dict[str, Array]:
        return {key: to_torch_layout(variable.value) for key, variable in self._moments().items()}

    def restore(self, moments: Arrays, steps: int) -> None:
        with self.engine.placed():
            self.optimiser.iterations.assign(steps)
            for key, variable in self._moments().items():
                if key in moments:
                    variable.assign(to_keras_layout(moments[key]))
