"""What importing a trained network gives, whichever framework it came from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from unetspec.diagnostics import UnetspecError, UsageError
from unetspec.extras import missing_extra
from unetspec.importers import KERAS_SUFFIXES, PICKLE_SUFFIXES
from unetspec.importers.builder import Builder
from unetspec.importers.document import document_of, spec_text
from unetspec.importers.draft import Array, NeedsInput
from unetspec.importers.simplify import simplify
from unetspec.importers.supplied import supplied_ops


class Imported(NamedTuple):
    text: str
    weights: dict[str, Array] | None
    metadata: Mapping[str, str] = {}


def finished(builder: Builder, source: str, has_weights: bool = True) -> Imported:
    simplify(builder.draft, builder.shapes)
    document, weights = document_of(builder.draft)
    return Imported(spec_text({**document, "source": source}), weights if has_weights else None)


def import_network(
    path: Path,
    weights: Path | None,
    layers: Mapping[str, Any],
    trained_with: str | None,
    shape: Sequence[int] | None,
) -> Imported:
    try:
        return _read(path, weights, layers, trained_with, shape)
    except NeedsInput as fitting:
        if shape:
            raise UnetspecError(f"{path} does not work on an input of this shape") from None
        return import_network(path, weights, layers, trained_with, fitting.args)


def _read(
    path: Path,
    weights: Path | None,
    layers: Mapping[str, Any],
    trained_with: str | None,
    shape: Sequence[int] | None,
) -> Imported:
    suffix = path.suffix.lower()
    if suffix in KERAS_SUFFIXES:
        from unetspec.importers.keras.model import import_keras

        builder, has_weights = import_keras(
            path, weights, supplied_ops(layers), trained_with, shape
        )
        return finished(builder, f"imported from {path.name}", has_weights)
    if suffix in PICKLE_SUFFIXES:
        raise UnetspecError(
            f"{path} is not opened: such a file holds only weights, or a pickle that would run "
            "code. Build the module in Python, and call unetspec.from_torch(module, example)"
        )
    if suffix != ".onnx":
        raise UnetspecError(
            f"{path}: a TensorFlow SavedModel is not read; save it as .h5 or .keras"
        )
    if weights or layers or trained_with:
        raise UsageError("--weights, --layer and --trained-with are for Keras files")
    with missing_extra("onnx", "reading ONNX"):
        from unetspec.importers.onnx.model import import_onnx
    builder, metadata = import_onnx(path, shape)
    return finished(builder, f"imported from {path.name}")._replace(metadata=metadata)
