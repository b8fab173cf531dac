"""The ops that specs can name. Built-in ops and users' own get here by the same call."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeVar

from unetspec.diagnostics import UsageError, listed
from unetspec.ir.ops.base import Op
from unetspec.ir.program import ROW_KEYS

OpClass = TypeVar("OpClass", bound=type[Op])

_ops: dict[str, type[Op]] = {}
_families: dict[str, dict[str, type[Op]]] = {"norm": {}, "activation": {}}

# These are views, so they show ops that are registered later. Do not copy them at import.
OPS: Mapping[str, type[Op]] = MappingProxyType(_ops)
# By the key of a layer's row that takes them, as in `norm: batch_norm`.
FUSED_FAMILIES: Mapping[str, Mapping[str, type[Op]]] = {
    key: MappingProxyType(members) for key, members in _families.items()
}


def register_op(op: OpClass) -> OpClass:
    """Lets specs name an op by its `kind`. It returns the class, so it serves as a decorator.

    Raises UsageError if the class leaves out one of the declarations of `Op`, or if its name is
    taken. Its emitters are registered apart, in `unetspec.backends`.
    """
    if problem := _problem(op):
        raise UsageError(f"cannot register the op {op.__name__}: {problem}")
    _ops[op.kind] = op
    if op.family:
        _families[op.family][op.kind] = op
    return op


def unregister_op(kind: str) -> None:
    """Frees an op's name, as after a test or before a notebook defines it again."""
    if kind not in _ops:
        raise UsageError(f"no op `{kind}` is registered")
    op = _ops.pop(kind)
    if op.family:
        del _families[op.family][kind]


def _problem(op: type[Op]) -> str | None:
    missing = [key for key in ("kind", "__doc__") if not vars(op).get(key)]
    missing += sorted(op.__abstractmethods__)
    if missing:
        names = ("a docstring" if key == "__doc__" else f"`{key}`" for key in missing)
        return f"it does not declare {listed(names)}"
    if not (op.kind.isascii() and op.kind.isidentifier() and op.kind.islower()):
        return f"its `kind` must be a name in lower case, not `{op.kind}`"
    if op.kind in _ops:
        return f"`{op.kind}` is taken by {_ops[op.kind].__module__}"
    for base in op.__mro__[1:]:
        # Passes know a built-in op by its class, and would rewrite a subclass as if it were one.
        if "kind" in vars(base):
            return f"it extends the op {base.__name__}; extend one of that op's bases"
    for key in op.model_fields:
        if key in ROW_KEYS or key in _families:
            return f"its argument `{key}` already means something in a row"
    return None
