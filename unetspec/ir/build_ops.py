"""Turns a row's evaluated arguments into validated ops."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from unetspec.diagnostics import Diagnostic, Label, Span, closest, did_you_mean, listed, suggestion
from unetspec.ir.arguments import FLAG_WORDS, VALUE_WORDS, BadValue, shown
from unetspec.ir.ops import FUSED_FAMILIES, OPS, Op
from unetspec.ir.values import Reported, Scope, Value
from unetspec.ir.written import Written

Model = TypeVar("Model", bound=BaseModel)
Defaults = Mapping[str, Mapping[str, Written]]

# What other frameworks call things, for suggestions that spelling alone would miss.
OTHER_NAMES = {
    "kernel_size": "kernel", "pool_size": "kernel", "strides": "stride", "use_bias": "bias",
    "out_channels": "filters", "channels": "filters", "out_features": "units", "p": "rate",
    "eps": "epsilon", "scale_factor": "factor", "negative_slope": "slope", "alpha": "slope",
    "bn": "batch_norm", "swish": "silu", "linear": "dense", "fc": "dense", "cat": "concat",
    "deconv": "conv_transpose", "upconv": "conv_transpose", "type": "op", "input": "from",
    "batchnormalization": "batch_norm", "convolution": "conv",
}  # fmt: skip


class Part(NamedTuple):
    """A row's layer, its norm or its activation."""

    suffix: str
    op: Op
    arguments: Mapping[str, Value]
    inherited: bool


def meant_by(word: str, known: Collection[str]) -> str | None:
    other = OTHER_NAMES.get(word.lower())
    return other if other in known else closest(word, known)


def unknown_key(key: str, owner: str, known: Collection[str], span: Span) -> Diagnostic:
    takes = listed((f"`{name}`" for name in known), most=20) or "no arguments"
    meant = meant_by(key, known)
    hint = suggestion(meant) or f"it takes {takes}"
    return Diagnostic("unknown-key", f"{owner} has no `{key[:40]}`", span, hint, meant=meant)


def evaluate_all(written: Mapping[str, Written], scope: Scope) -> dict[str, Value]:
    """Leaves out, having reported them, the values that have errors."""
    values = {}
    for key, item in written.items():
        with suppress(Reported):
            values[key] = scope.evaluate(item)
    return values


def build_parts(
    kind: str,
    own: Mapping[str, Written],
    given: Mapping[str, object],
    defaults: Defaults,
    scope: Scope,
    span: Span,
) -> list[Part]:
    """The ops of one row. `given` holds the arguments that need no evaluation."""
    written = {
        key: item for key, item in {**defaults.get(kind, {}), **own}.items() if key not in given
    }
    values = evaluate_all(written, scope)
    failed = written.keys() - values.keys()
    fused = {key: values.pop(key) for key in FUSED_FAMILIES if key in values}
    parts, complete = [], not failed
    try:
        parts.append(Part("", _op(OPS[kind], values, given, failed, scope, span), values, False))
    except Reported:
        complete = False
    for key, value in fused.items():
        try:
            if nested := _nested(key, value, defaults, scope):
                parts.append(Part(f".{key}", *nested, inherited=key not in own))
        except Reported:
            complete = False
    if not complete:
        raise Reported
    return parts


def _op(
    op: type[Op],
    values: Mapping[str, Value],
    given: Mapping[str, object],
    failed: Collection[str],
    scope: Scope,
    span: Span,
) -> Op:
    for key, value in values.items():
        if key not in op.adjustable:
            scope.ledger.fixed |= value.roots
    return validate(op, f"`{op.kind}`", values, scope, span, given, failed)


def _nested(
    key: str, value: Value, defaults: Defaults, scope: Scope
) -> tuple[Op, dict[str, Value]] | None:
    own: dict[str, Value] = dict(value.data) if isinstance(value.data, dict) else {"op": value}
    name = own.pop("op", None)
    if name is None:
        raise scope.ledger.fail(Diagnostic("missing-key", f"this `{key}` needs `op`", value.span))
    if value.origin or not isinstance(value.data, dict):
        # Its formulas belong to the scope where the param was written.
        scope.ledger.fixed |= value.roots
        own = {argument: item._replace(formula=None) for argument, item in own.items()}
    scope.ledger.fixed |= name.roots
    kind = name.data.lower() if isinstance(name.data, str) else shown(name.data)
    if name.data is None or kind == "none":
        return None
    family = FUSED_FAMILIES[key]
    if kind not in family:
        choices = ["none", *family]
        hint = suggestion(meant_by(kind, choices)) or did_you_mean(kind, scope.names())
        message = f"{shown(name.data)} is not a kind of {key}"
        hint = hint or f"use {listed(choices, 'or')}"
        raise scope.ledger.fail(Diagnostic("unknown-op", message, name.origin or name.span, hint))
    inherited = {k: item for k, item in defaults.get(kind, {}).items() if k not in own}
    values = evaluate_all(inherited, scope) | own
    failed = inherited.keys() - values.keys()
    op = _op(family[kind], values, {}, failed, scope, value.span)
    if failed:
        raise Reported
    return op, values


def validate(
    model: type[Model],
    owner: str,
    values: Mapping[str, Value],
    scope: Scope,
    span: Span,
    given: Mapping[str, object] | None = None,
    failed: Collection[str] = (),
) -> Model:
    """Validate with pydantic, and report each of its errors at the value's own place."""
    try:
        return model.model_validate(
            {k: value.data for k, value in values.items()} | {**(given or {})}
        )
    except ValidationError as error:
        details = error.errors()
    known = list(model.model_fields)
    misspelt = [meant_by(key, known) for key in values if key not in known]
    for detail in details:
        key = str(detail["loc"][0])
        if detail["type"] == "extra_forbidden":
            scope.ledger.fail(unknown_key(key, owner, known, values[key].span))
        elif detail["type"] != "missing":
            scope.ledger.fail(bad_value(key, _cause(detail), values[key], scope))
        elif key not in failed and key not in misspelt:
            scope.ledger.fail(Diagnostic("missing-key", f"{owner} needs `{key}`", span))
    raise Reported


def _cause(detail: ErrorDetails) -> BadValue:
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, BadValue):
        return cause
    return BadValue("a name", detail["input"], takes_param=True)


def bad_value(key: str, cause: BadValue, value: Value, scope: Scope) -> Diagnostic:
    word = cause.got if isinstance(cause.got, str) else ""
    is_name = word and word.lower() not in {*VALUE_WORDS, *FLAG_WORDS}
    if is_name and not cause.help and cause.takes_param and not value.origin:
        return scope.unknown_param(word, value.span)
    hint = cause.help or (did_you_mean(word, scope.names()) if is_name else None)
    if value.origin is None:
        return Diagnostic("bad-value", f"`{key}` {cause}", value.span, hint)
    # The param is the one cause, however many rows use it.
    used = (Label(value.span, "used here"),)
    return Diagnostic("bad-value", f"`{key}` {cause}", value.origin, hint, used)
