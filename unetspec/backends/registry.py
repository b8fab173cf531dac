"""Which function writes each op for each backend.

An emitter serves exactly the classes that it is registered for, never their subclasses, so that a
new op cannot come out as a relative of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from unetspec.backends.code import Code
from unetspec.backends.frame import Site
from unetspec.diagnostics import UnetspecError, UsageError
from unetspec.ir.ops import Op

if TYPE_CHECKING:
    from unetspec.backends.onnx.writer import Writer  # it needs the optional `onnx` package

EmitSource = Callable[[Any, Site], Code]
EmitOnnx = Callable[[Any, "Writer"], str]
Emitter = TypeVar("Emitter")


class TorchEmitter(NamedTuple):
    emit: EmitSource
    module: bool
    inline: bool
    helpers: str


class KerasEmitter(NamedTuple):
    emit: EmitSource
    weights: Mapping[str, str]
    takes_activation: bool
    by_name: bool
    helpers: str


class Emitters(Generic[Emitter]):
    """One backend's emitters, by the op's class."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.by_class: dict[type[Op], Emitter] = {}

    def add(self, ops: Iterable[type[Op]], emitter: Emitter) -> None:
        for op in ops:
            if op in self.by_class:
                raise UsageError(f"the op `{op.kind}` already has an emitter for {self.backend}")
            self.by_class[op] = emitter

    def of(self, op: Op) -> Emitter:
        if type(op) not in self.by_class:
            raise UnetspecError(f"the op `{op.kind}` has no emitter for {self.backend}")
        return self.by_class[type(op)]


TORCH = Emitters[TorchEmitter]("PyTorch")
KERAS = Emitters[KerasEmitter]("Keras")
ONNX = Emitters[EmitOnnx]("ONNX")


def torch_emitter(
    *ops: type[Op], module: bool = False, inline: bool = False, helpers: str = ""
) -> Callable[[EmitSource], EmitSource]:
    """Registers a function of an op and its `Site` that returns a PyTorch expression.

    An op with weights makes a module with `site.module`, which holds each under its own name.

    module: the op's arguments are all used in that module's constructor, not in `forward`.
    inline: an activation that reads `site.expression`, so it can wrap the layer before it.
    helpers: the source of classes and functions that its code uses, to copy into the file.
    """

    def register(emit: EmitSource) -> EmitSource:
        TORCH.add(ops, TorchEmitter(emit, module, inline, helpers))
        return emit

    return register


def keras_emitter(
    *ops: type[Op],
    weights: Mapping[str, str] | None = None,
    takes_activation: bool = False,
    by_name: bool = False,
    helpers: str = "",
) -> Callable[[EmitSource], EmitSource]:
    """Registers a function of an op and its `Site` that returns a Keras expression.

    weights: for each of the op's weights, the attribute of the layer that holds it.
    takes_activation: a layer that applies `site.activation` itself.
    by_name: an activation that Keras knows by its `kind`, so that such a layer can take it.
    helpers: the source of classes and functions that its code uses, to copy into the file.
    """

    def register(emit: EmitSource) -> EmitSource:
        KERAS.add(ops, KerasEmitter(emit, weights or {}, takes_activation, by_name, helpers))
        return emit

    return register


def onnx_emitter(*ops: type[Op]) -> Callable[[EmitOnnx], EmitOnnx]:
    """Registers a function of an op and a `Writer` that adds nodes and returns the last's name."""

    def register(emit: EmitOnnx) -> EmitOnnx:
        ONNX.add(ops, emit)
        return emit

    return register
