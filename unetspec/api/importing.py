"""Bringing in a table or a trained network."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unetspec.api.arguments import PathLike, SizeLike, optional_path, shape_of
from unetspec.api.model import Model
from unetspec.api.network import Network, loads
from unetspec.diagnostics import UnetspecError, UsageError
from unetspec.importers import NETWORK_SUFFIXES
from unetspec.ir import limits

if TYPE_CHECKING:
    from unetspec.importers.networks import Imported


def import_file(
    path: PathLike,
    *,
    weights: PathLike | None = None,
    input: SizeLike | None = None,
    layers: Mapping[str, Any] | None = None,
    labels: Sequence[int] | str | None = None,
    normalise: str | None = None,
    trained_with: str | None = None,
) -> Model | Network:
    """A Model if there are weights, and otherwise a Network. Either has `save`."""
    path = Path(path)
    for file in filter(None, (path, optional_path(weights))):
        if str(file) != "-" and (file.is_dir() or not file.exists()):
            raise UnetspecError(f"there is no file {file}")
    if path.suffix.lower() not in NETWORK_SUFFIXES:
        if weights or layers or labels is not None or normalise or trained_with:
            raise UsageError(f"{path} is read as a table, for which only --input applies")
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            data = stream.read(limits.SPEC_BYTES + 1)
        return import_table(data, input=input, name="table" if str(path) == "-" else str(path))
    from unetspec.importers.networks import import_network

    imported = import_network(
        path, optional_path(weights), layers or {}, trained_with, shape_of(input)
    )
    return _opened(imported, labels, normalise)


def import_table(
    text: str | bytes, *, input: SizeLike | None = None, name: str = "table"
) -> Network:
    """As `import_file`, from a table's text."""
    from unetspec.importers.tables import assembly

    data = text.encode(errors="replace") if isinstance(text, str) else text
    return loads(assembly.import_table(data, name, shape_of(input)))


def from_torch(
    module: Any,
    example: Any,
    *,
    labels: Sequence[int] | str | None = None,
    normalise: str | None = None,
) -> Model:
    """Traces an nn.Module on an example input, or a tuple of them, and checks the result."""
    from unetspec.extras import missing_extra
    from unetspec.finish_import import check_against
    from unetspec.importers.networks import finished

    with missing_extra("torch", "`from_torch`"):
        from unetspec.importers.torch.module import examples_of, import_module, run_module
    examples = examples_of(module, example)
    builder = import_module(module, examples)
    model = _opened(finished(builder, f"traced from {type(module).__name__}"), labels, normalise)
    assert isinstance(model, Model)
    check_against(model._stored, builder.output_orders, partial(run_module, module, examples[0]))
    return model


def _opened(
    imported: Imported, labels: Sequence[int] | str | None, normalise: str | None
) -> Model | Network:
    network = loads(imported.text)
    if imported.weights is None:
        if labels is not None or normalise:
            raise UsageError("--labels and --normalise are for a network with weights")
        return network
    from unetspec.finish_import import finish_import

    return Model(finish_import(network._compiled, imported, labels, normalise), {})
