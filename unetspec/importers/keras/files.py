"""Finds the architecture and each layer's weights in .keras, .h5 and JSON files."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from unetspec.diagnostics import UnetspecError, counted, listed
from unetspec.importers.draft import Array

Config = dict[str, Any]
LayerWeights = dict[str, Any]  # by layer: a list of arrays, or for a model the same again
MOST_INFLATION, ALWAYS_ALLOWED = 50, 2**28  # Keras stores weights uncompressed
LARGEST_CONFIG = 2**26
_HAS_WEIGHTS = re.compile(r"Conv|Deconv|Dense|Normalization|PReLU")


class KerasFile(NamedTuple):
    config: Config | None
    weights: Any  # an HDF5 group, or None
    version: str
    backend: str | None


def open_keras_file(path: Path, stack: ExitStack) -> KerasFile:
    budget = max(MOST_INFLATION * path.stat().st_size, ALWAYS_ALLOWED)
    if path.suffix.lower() == ".json":
        if path.stat().st_size > LARGEST_CONFIG:
            raise ValueError(f"it is larger than {LARGEST_CONFIG:,} bytes")
        config = json.loads(path.read_bytes())
        return KerasFile(config, None, config.get("keras_version", ""), config.get("backend"))
    # Some versions of Keras 2 write HDF5 whatever the suffix.
    if path.suffix.lower() == ".keras" and not h5py.is_hdf5(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > budget:
                raise ValueError("it unpacks to far more than a model would")
            config, data = json.loads(archive.read("config.json")), archive.read("model.weights.h5")
            version = json.loads(archive.read("metadata.json")).get("keras_version", "")
        return KerasFile(
            config,
            _checked(stack.enter_context(h5py.File(io.BytesIO(data))), budget),
            version,
            None,
        )
    file = _checked(stack.enter_context(h5py.File(path, "r")), budget)
    text = {
        key: _text(file.attrs.get(key, "")) for key in ("model_config", "keras_version", "backend")
    }
    config = json.loads(text["model_config"] or "null")
    version = text["keras_version"] or (config or {}).get("keras_version", "")
    return KerasFile(config, file.get("model_weights", file), version, text["backend"] or None)


def _checked(file: Any, budget: int) -> Any:
    """HDF5 can point into other files, and declare arrays far larger than itself."""
    total = 0

    def visit(name: str, link: Any) -> bool | None:
        nonlocal total
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(item, h5py.Dataset):
            total += item.nbytes
            return True if item.external or item.is_virtual else None
        return True if item is None else None

    if file.visititems_links(visit):
        raise ValueError("it links to data elsewhere")
    if total > budget:
        raise ValueError("it declares far more data than it holds")
    return file


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def layers_of(model: Config) -> list[Config]:
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def is_model(layer: Config) -> bool:
    config = layer["config"]
    return isinstance(config, list) or (
        "layers" in config and ("input_layers" in config or layer["class_name"] == "Sequential")
    )


def name_of(layer: Config) -> str:
    own = layer["config"].get("name") if isinstance(layer["config"], dict) else None
    return str(layer.get("name") or own or layer["class_name"])


def layer_weights(group: Any, model: Config) -> LayerWeights:
    names = _attribute(group, "layer_names")
    if not names:
        return _by_class(group, layers_of(model))
    stored = {
        name: [(key, group[name][key]) for key in _attribute(group[name], "weight_names")]
        for name in names
    }
    found: LayerWeights = {}
    for layer, entries in _matched(layers_of(model), {n: own for n, own in stored.items() if own}):
        found[name_of(layer)] = (
            _nested(layer, entries) if is_model(layer) else _arrays([d for _, d in entries])
        )
    return found


def _attribute(group: Any, key: str) -> list[str]:
    """A long list is stored in numbered pieces."""
    keys = (
        [key]
        if key in group.attrs
        else sorted(
            (k for k in group.attrs if re.fullmatch(rf"{key}\d+", k)),
            key=lambda k: int(k[len(key) :]),
        )
    )
    return [_text(name) for key in keys for name in group.attrs[key]]


def _arrays(datasets: Sequence[Any]) -> list[Array]:
    return [_array(dataset) for dataset in datasets]


def _array(dataset: Any) -> Array:
    values = np.asarray(dataset)
    if dataset.attrs.get("dtype") == "bfloat16":
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values


def _has_weights(layer: Config) -> bool:
    if is_model(layer):
        return any(map(_has_weights, layers_of(layer)))
    config = layer["config"]
    bare = config.get("scale") is False and config.get("center") is False
    return bool(_HAS_WEIGHTS.search(layer["class_name"])) and not (
        bare and "Batch" not in layer["class_name"]
    )


def _matched(layers: list[Config], stored: dict[str, Any]) -> list[tuple[Config, Any]]:
    """By name; or by order, as Keras does, if the file has other names."""
    by_name = {name_of(layer): layer for layer in layers}
    if (
        all(name in by_name and _has_weights(by_name[name]) for name in stored)
        or stored.keys() <= by_name.keys()
    ):
        return [(by_name[name], entries) for name, entries in stored.items()]
    weighted = [layer for layer in layers if _has_weights(layer)]
    if len(weighted) != len(stored):
        raise UnetspecError(
            "the weights do not fit the architecture: they are for "
            f"{counted(len(stored), 'layer')} "
            f"({listed(stored, most=3)}), but it has {len(weighted)} with weights"
        )
    return list(zip(weighted, stored.values(), strict=True))


def _leaves(model: Config, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Config]]:
    for layer in layers_of(model):
        own = (*path, name_of(layer))
        yield from _leaves(layer, own) if is_model(layer) else [(own, layer)]


def _nested(model: Config, entries: list[tuple[str, Any]]) -> LayerWeights:
    """An inner model's weights are one list, whose names tell which belong together."""
    owners: dict[str, list[Any]] = {}
    for key, dataset in entries:
        owner = key.rpartition("/")[0] or re.sub(
            r"_(W|b|gamma|beta|running_\w+|alphas)(:0)?$", "", key
        )
        owners.setdefault(owner, []).append(dataset)
    leaves = [(path, layer) for path, layer in _leaves(model) if _has_weights(layer)]
    if len(leaves) != len(owners):
        raise UnetspecError(
            f"the weights of `{name_of(model)}` are for {counted(len(owners), 'layer')}, but "
            f"it has {len(leaves)} with weights"
        )
    named = [
        [owner for owner in owners if f"/{owner}".endswith(f"/{path[-1]}")] for path, _ in leaves
    ]
    if all(len(own) == 1 for own in named) and len({own[0] for own in named}) == len(named):
        order = [own[0] for own in named]
    elif len({layer["config"].get("trainable", True) for _, layer in leaves}) == 1:
        order = list(owners)
    else:
        raise UnetspecError(
            f"the weights of `{name_of(model)}` have other names than its layers, so which "
            "are the frozen ones is not known"
        )
    found: LayerWeights = {}
    for (path, _), owner in zip(leaves, order, strict=True):
        inner = found
        for name in path[:-1]:
            inner = inner.setdefault(name, {})
        inner[path[-1]] = _arrays(owners[owner])
    return found


def _by_class(group: Any, layers: list[Config]) -> LayerWeights:
    """Newer files name a layer's group after its class, and count the classes up."""
    stored: dict[str, Any] = {}
    for container in ("_layer_checkpoint_dependencies", "layers"):
        stored |= dict(group.get(container, {}))
    stored = {re.sub(r"_(?!\d+$)", "", key): own for key, own in stored.items()}
    seen, found = Counter[str](), {}
    for layer in layers:
        kind = layer["class_name"].rpartition(">")[2].lower().replace("_", "")
        own = stored.pop(f"{kind}_{seen[kind]}" if seen[kind] else kind, None)
        seen[kind] += 1
        if own is not None and is_model(layer):
            found[name_of(layer)] = _by_class(own, layers_of(layer))
        elif own is not None and "vars" in own:
            found[name_of(layer)] = _arrays(
                [own["vars"][key] for key in sorted(own["vars"], key=int)]
            )  # type: ignore[assignment]
    if spare := [key for key, own in stored.items() if len(own.get("vars", ()))]:
        raise UnetspecError(
            "the weights do not fit the architecture, which has no place for "
            f"those of {listed(spare, most=5)}"
        )
    return found
