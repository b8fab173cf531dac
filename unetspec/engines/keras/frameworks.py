"""What Keras leaves to the framework under it: devices, compiling and gradients."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from unetspec.diagnostics import UnetspecError
from unetspec.hardware import gpu_precision_for

BACKEND = keras.backend.backend()
framework = sys.modules[BACKEND]
INDEX_TYPE = "int32" if BACKEND == "jax" else "int64"
ERRORS = (RuntimeError, framework.errors.OpError) if BACKEND == "tensorflow" else (RuntimeError,)
UNKNOWN_MEMORY = 4 * 2**30


def _gpu_count() -> int:
    if BACKEND == "tensorflow":
        return len(framework.config.list_logical_devices("GPU"))
    if BACKEND == "torch":
        return int(framework.cuda.device_count())
    return sum(device.platform == "gpu" for device in framework.local_devices())


def choose_device(name: str) -> str:
    if name == "cpu" or (name == "auto" and not _gpu_count()):
        return "cpu"
    index = int(name.partition(":")[2] or 0)
    if index >= _gpu_count():
        hint = ""
        if BACKEND == "tensorflow":
            hint = '; for CUDA, run: pip install "tensorflow[and-cuda]"'
        raise UnetspecError(
            f"Keras on {BACKEND} sees {_gpu_count()} GPUs, so `{name}` is not there{hint}"
        )
    return f"gpu:{index}"


def on(device: str) -> Any:
    # JAX needs an index, and PyTorch takes `cpu:0` for another device than `cpu`.
    return keras.device("cpu:0" if device == "cpu" and BACKEND != "torch" else device)


def gpu_precision() -> str:
    if BACKEND == "tensorflow":
        card = framework.config.get_visible_devices("GPU")[0]
        details = framework.config.experimental.get_device_details(card)
        generation = details.get("compute_capability", [0])[0]
    elif BACKEND == "torch":
        generation = framework.cuda.get_device_capability()[0]
    else:
        major = getattr(framework.local_devices()[0], "compute_capability", "").partition(".")[0]
        generation = int(major) if major.isdigit() else 0  # AMD's cards have names in its place
    return gpu_precision_for(generation)


def forbid_tf32() -> None:
    """GPUs would otherwise round float32 products to ten bits."""
    if BACKEND == "tensorflow":
        framework.config.experimental.enable_tensor_float_32_execution(False)
    elif BACKEND == "jax":
        framework.config.update("jax_default_matmul_precision", "float32")
    else:
        framework.backends.cudnn.allow_tf32 = False


def gpu_memory() -> int:
    """TensorFlow and JAX claim most of the card as they start, so that claim is the guide."""
    if BACKEND == "torch":
        return int(framework.cuda.mem_get_info()[0])
    if BACKEND == "jax":
        claims = [
            (own.memory_stats() or {}).get("bytes_limit") for own in framework.local_devices()
        ]
    else:
        from tensorflow.python.client.device_lib import list_local_devices

        claims = [own.memory_limit for own in list_local_devices() if own.device_type == "GPU"]
    return int(min(filter(None, claims), default=UNKNOWN_MEMORY))


def data_parallel() -> Any:
    """Keras's distribution API, which exists on JAX."""
    several = BACKEND == "jax" and len(keras.distribution.list_devices()) > 1
    return keras.distribution.DataParallel() if several else None


def compiled_inference(model: Any) -> Any:
    """As `predict_on_batch`, but the result stays on the device."""

    def infer(x: Any) -> Any:
        return model(x, training=False)

    if BACKEND == "tensorflow":
        return framework.function(infer, reduce_retracing=True, autograph=False)
    if BACKEND == "torch":
        return framework.no_grad()(infer)
    pure = framework.jit(lambda state, x: model.stateless_call(*state, x, training=False)[0])

    def call(x: Any) -> Any:
        groups = model.trainable_variables, model.non_trainable_variables
        return pure([[variable.value for variable in group] for group in groups], x)

    return call


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras draws each initialiser's seed from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def differentiate(
    model: Any, inputs: Sequence[Any], objective: Callable[[Any], tuple[Any, Any]], training: bool
) -> tuple[Any, list[Any]]:
    """The objective's second result, and its first's gradients by inputs, then by weights."""
    sources = [keras.ops.convert_to_tensor(array) for array in inputs]
    weights = [variable.value for variable in model.trainable_variables]

    def packed(values: list[Any]) -> Any:
        return values if len(values) > 1 else values[0]

    if BACKEND == "tensorflow":
        with framework.GradientTape() as tape:
            tape.watch(sources)
            total, outputs = objective(model(packed(sources), training=training))
        found = tape.gradient(total, sources + weights, unconnected_gradients="zero")
        return outputs, list(map(framework.convert_to_tensor, found))
    if BACKEND == "torch":
        sources = [source.clone().requires_grad_() for source in sources]
        total, outputs = objective(model(packed(sources), training=training))
        return outputs, list(
            framework.autograd.grad(total, sources + weights, materialize_grads=True)
        )

    def pure(values: list[Any]) -> tuple[Any, Any]:
        state = [variable.value for variable in model.non_trainable_variables]
        x, trainable = packed(values[: len(sources)]), values[len(sources) :]
        return objective(model.stateless_call(trainable, state, x, training=training)[0])

    found, outputs = framework.jit(framework.grad(pure, has_aux=True))(sources + weights)
    return outputs, list(found)
