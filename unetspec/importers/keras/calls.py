"""One call of a Keras layer, with the names of Keras 1 and 2 brought up to date."""

import re
from dataclasses import dataclass
from typing import Any

from unetspec.importers.builder import Builder
from unetspec.importers.draft import Array, Unsupported
from unetspec.importers.keras.files import Config
from unetspec.importers.tensors import Tensor

_KEYS = {
    "nb_filter": "filters", "output_dim": "units", "border_mode": "padding", "bias": "use_bias",
    "subsample": "strides", "subsample_length": "strides", "stride": "strides", "p": "rate",
    "filter_length": "kernel_size", "atrous_rate": "dilation_rate", "pool_length": "pool_size",
    "length": "size", "init": "kernel_initializer", "alpha": "negative_slope",
    "concat_axis": "axis", "batch_input_shape": "batch_shape",
}  # fmt: skip
_KINDS = (
    (r"^Deconvolution(.D)", r"Conv\1Transpose"),
    (r"(Atrous)?Convolution", "Conv"),
    (r"Pool(?=.D)", "Pooling"),
    (r"Avg", "Average"),
)


def modern(kind: str, config: Config) -> tuple[str, Config]:
    for pattern, replacement in _KINDS:
        kind = re.sub(pattern, replacement, kind)
    own = {_KEYS.get(key, key): value for key, value in config.items()}
    if old := [
        own[k]
        for k in ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
        if k in own
    ]:
        own["kernel_size"] = old
    if own.get("dim_ordering") == "th":
        own["data_format"] = "channels_first"
    return kind, own


@dataclass(frozen=True)
class Origin:
    """What wrote the file, where that changes what a layer computes."""

    version: tuple[int, ...]
    standalone: bool  # not the Keras inside TensorFlow
    theano: bool
    first: bool  # whether channels come first; early layers leave that out of their config


@dataclass
class LayerCall:
    builder: Builder
    kind: str
    config: Config
    arguments: list[Any]
    keywords: dict[str, Any]
    stored: list[Array] | None  # None if the import has no weights
    frozen: bool
    origin: Origin

    @property
    def x(self) -> Tensor:
        x = self.arguments[0]
        x = x[0] if isinstance(x, list) and len(x) == 1 else x
        if not isinstance(x, Tensor):
            raise TypeError("its input is not one tensor")
        return x

    @property
    def first(self) -> bool:
        if self.origin.version < (2,) and "dim_ordering" not in self.config:
            return self.origin.first and self.rank > 1
        return bool(self.config.get("data_format") == "channels_first")

    @property
    def rank(self) -> int:
        found = re.search(r"(\d)D", self.kind)
        return int(found[1]) if found else self.x.ndim - 2

    def per_axis(self, key: str, default: Any = 1) -> tuple[Any, ...]:
        value = self.config.get(key)
        value = default if value is None else value
        return tuple(value) if isinstance(value, list | tuple) else (value,) * self.rank

    def argument(self, index: int, *names: str, default: Any = None) -> Any:
        """An op has its arguments in its call or, in Keras 3, in its config."""
        given = self.config | self.keywords
        if index < len(self.arguments):
            return self.arguments[index]
        return next((given[name] for name in names if given.get(name) is not None), default)

    def weights(self, *names: str | None) -> dict[str, Array] | None:
        """The stored arrays, in the order in which Keras makes them."""
        wanted = [name for name in names if name]
        if self.stored is None:
            return None
        if len(self.stored) != len(wanted):
            raise Unsupported(
                f"it needs {len(wanted)} arrays of weights, but the file has "
                f"{len(self.stored)} for it"
            )
        return dict(zip(wanted, self.stored, strict=True))
