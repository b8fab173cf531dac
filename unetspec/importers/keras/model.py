"""Imports a Keras model from its files."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from unetspec.diagnostics import UnetspecError, UsageError, did_you_mean
from unetspec.importers.builder import Builder, tensors_in
from unetspec.importers.draft import MALFORMED, ImportProblems, identifier
from unetspec.importers.keras.calls import Origin
from unetspec.importers.keras.files import (
    Config,
    is_model,
    layer_weights,
    layers_of,
    open_keras_file,
)
from unetspec.importers.keras.graph import Walker, input_shapes
from unetspec.importers.supplied import HELP
from unetspec.ir.ops import Op

KERAS_BACKENDS = ("tensorflow", "theano")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error, *MALFORMED) as error:
        cause = getattr(error, "strerror", None) or (
            f"it lacks {error}" if isinstance(error, KeyError) else error
        )
        raise UnetspecError(f"{path} is not a whole Keras file: {cause}") from None


def _all_layers(model: Config) -> Iterator[Config]:
    for layer in layers_of(model):
        yield from _all_layers(layer) if is_model(layer) else [layer["config"]]


def import_keras(
    path: Path,
    weights_path: Path | None,
    supplied: Mapping[str, list[Op]],
    trained_with: str | None,
    shape: Sequence[int] | None,
) -> tuple[Builder, bool]:
    """The converted network, and whether it has weights."""
    if trained_with not in (None, *KERAS_BACKENDS):
        raise UsageError(f"--trained-with is tensorflow or theano, not `{trained_with}`")
    with ExitStack() as stack:
        with _reading(path):
            file = stored = open_keras_file(path, stack)
            if (model := file.config) is None:
                raise UnetspecError(
                    f"{path} has no architecture; import the model's JSON, and "
                    "give this file as --weights"
                )
            if not is_model(model):
                raise UnetspecError(
                    f"{path} holds a subclassed model, whose layers only its code connects; "
                    "export it to ONNX, and import that"
                )
            configs = list(_all_layers(model))
        with _reading(weights_path or path):
            stored = open_keras_file(weights_path, stack) if weights_path else file
            weights = None if stored.weights is None else layer_weights(stored.weights, model)
    with _reading(path):
        builder = Builder(identifier(path.stem))
        version = tuple(map(int, re.findall(r"\d+", file.version)[:3]))
        if not version:
            version = (
                (1, 0) if any("dim_ordering" in c or "output_dim" in c for c in configs) else (3,)
            )
        first = any(
            c.get("dim_ordering") == "th" or c.get("data_format") == "channels_first"
            for c in configs
        )
        backend = trained_with or stored.backend or file.backend
        if backend is None and version < (2,):
            backend = KERAS_BACKENDS[first]
            builder.draft.assume(
                f"it was trained with {backend}, as its axis order suggests; Theano's "
                "kernels are mirrored, and --trained-with says which it was"
            )
        walker = Walker(
            builder, Origin(version, "tf" not in file.version, backend == "theano", first), supplied
        )
        shapes = input_shapes(model, shape and ((shape[-1], *shape[:-1]) if first else shape))
        inputs = builder.declare(shapes, first)
        result = walker.model(model, inputs if len(inputs) > 1 else inputs[0], weights, False)
    for name in supplied.keys() - walker.seen:
        raise UsageError(
            f"the model has no layer `{name}`; "
            f"{did_you_mean(name, walker.seen) or 'see its summary'}"
        )
    outputs = (
        list(result.items())
        if isinstance(result, dict)
        else [(None, x) for x in tensors_in(result)]
    )
    builder.finish(outputs)
    if builder.problems:
        raise ImportProblems(str(path), "layer", builder.problems, HELP)
    return builder, weights is not None
