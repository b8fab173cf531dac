"""Runs generated Keras code, on whichever backend Keras is set to."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import keras
import numpy as np

from unetspec.analysis.cost import weights_of
from unetspec.analysis.measures import Measures
from unetspec.backends import generate
from unetspec.backends.keras.weights import attribute_of, axes_from_torch, layer_name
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
from unetspec.engines.keras import frameworks
from unetspec.engines.keras.arrays import KerasOps
from unetspec.hardware import cpu_precision
from unetspec.ir.ops.base import weight_key
from unetspec.pipeline.arrays import NUMPY, Array, Tensor
from unetspec.pipeline.step import TrainingStep


def to_torch_layout(value: Any) -> Array:
    array = keras.ops.convert_to_numpy(value)
    return np.array(array.transpose(np.argsort(axes_from_torch(array.ndim))), np.float32, order="C")


def to_keras_layout(array: Array) -> Array:
    return np.ascontiguousarray(array.transpose(axes_from_torch(array.ndim)))


class KerasEngine(Engine):
    backend = "keras"
    most_pool_rows = int(np.iinfo(frameworks.INDEX_TYPE).max)

    def __init__(self, measures: Measures, placement: Placement, seed: int) -> None:
        self.device = frameworks.choose_device(placement.device)
        self.precision = placement.precision
        if self.precision == "auto":
            self.precision = cpu_precision() if self.device == "cpu" else frameworks.gpu_precision()
        if self.precision == "float32":
            frameworks.forbid_tf32()
        backend = keras.backend.backend()
        self.versions = {"keras": keras.__version__, backend: sys.modules[backend].__version__}
        self.measures, self.names = measures, list(measures.graph.outputs)
        self.distribution = frameworks.data_parallel() if placement.spread else None
        self.replicas = self.distribution.num_model_replicas if self.distribution else 1
        policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(
            "float32" if self.precision == "float32" else f"mixed_{self.precision}"
        )
        try:
            with self.running(), frameworks.seeded(seed):
                self.model = run_source(generate(measures, "keras").source).build_model()
        finally:
            keras.config.set_dtype_policy(policy)
        if (self.device, backend) == ("cpu", "tensorflow"):
            from unetspec.engines.keras import cpu

            cpu.guard_strided_pointwise(self.model)
            if not placement.as_generated:
                cpu.speed_up(self.model)
        layers = {layer.name: layer for layer in self.model.layers}
        self.variables = {
            weight_key(node.path, weight.name): getattr(
                layers[layer_name(node.path)], attribute_of(op, weight.name)
            )
            for node, op in measures.graph.ops()
            for weight in weights_of(measures.inference, node)
        }
        self.xp = NUMPY if self.device == "cpu" else KerasOps()
        self.infer = frameworks.compiled_inference(self.model)

    @staticmethod
    def sees_gpu() -> bool:
        return frameworks.choose_device("auto") != "cpu"

    @contextmanager
    def running(self) -> Iterator[None]:
        scope = self.distribution.scope() if self.distribution else frameworks.on(self.device)
        with failures_reported(*frameworks.ERRORS), scope:
            yield

    def weights(self) -> dict[str, Array]:
        return {key: to_torch_layout(variable.value) for key, variable in self.variables.items()}

    def set_weights(self, weights: Arrays) -> None:
        with self.running():
            for key in self.variables.keys() & weights.keys():
                self.variables[key].assign(to_keras_layout(weights[key]))

    def save(self, path: Path) -> None:
        self.model.save(path)

    @staticmethod
    def run_model(model: Any, names: Sequence[str], inputs: Sequence[Array]) -> dict[str, Array]:
        result = model.predict_on_batch(list(inputs) if len(inputs) > 1 else inputs[0])
        return result if isinstance(result, dict) else {names[0]: result}

    def by_name(self, result: Any) -> dict[str, Any]:
        return result if isinstance(result, dict) else {self.names[0]: result}

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        tensors = list(map(keras.ops.convert_to_tensor, inputs))
        result = self.infer(tensors if len(tensors) > 1 else tensors[0])
        outputs = {name: keras.ops.cast(y, "float32") for name, y in self.by_name(result).items()}
        if self.xp is NUMPY:
            return {name: keras.ops.convert_to_numpy(y) for name, y in outputs.items()}
        return outputs

    def gradients(
        self, inputs: Sequence[Array], cotangents: Arrays, training: bool = False
    ) -> Gradients:
        def objective(result: Any) -> tuple[Any, dict[str, Any]]:
            outputs = self.by_name(result)
            products = (keras.ops.multiply(outputs[n], c) for n, c in cotangents.items())
            return sum(map(keras.ops.sum, products)), outputs

        with self.running():
            outputs, found = frameworks.differentiate(self.model, inputs, objective, training)
        by_variable = dict(
            zip(map(id, self.model.trainable_variables), found[len(inputs) :], strict=True)
        )
        return Gradients(
            {name: keras.ops.convert_to_numpy(output) for name, output in outputs.items()},
            [keras.ops.convert_to_numpy(gradient) for gradient in found[: len(inputs)]],
            {
                k: to_torch_layout(by_variable[id(v)])
                for k, v in self.variables.items()
                if id(v) in by_variable
            },
        )

    def training(self, step: TrainingStep, pool: Pool) -> AbstractContextManager[Trainer]:
        from unetspec.engines.keras.trainer import KerasTrainer

        return nullcontext(KerasTrainer(self, step, pool))

    def free_device_memory(self) -> int | None:
        return None if self.device == "cpu" else frameworks.gpu_memory()
