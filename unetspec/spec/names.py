"""What may be a name."""

from collections.abc import Container

from unetspec.diagnostics import Diagnostic, Span
from unetspec.ir.arguments import VALUE_WORDS
from unetspec.ir.ops import FUSED_FAMILIES
from unetspec.ir.program import ROW_KEYS

LONGEST_NAME = 100


def reserved_for_params() -> set[str]:
    return {*ROW_KEYS, *VALUE_WORDS}.union(*FUSED_FAMILIES.values())


def name_errors(name: str, span: Span, role: str, reserved: Container[str]) -> list[Diagnostic]:
    if not (name.isascii() and name.isidentifier() and len(name) <= LONGEST_NAME):
        hint = f"use up to {LONGEST_NAME} ASCII letters, digits and `_`, and no digit first"
        return [Diagnostic("bad-name", f"`{name[:40]}` cannot name {role}", span, hint)]
    if name in reserved:
        message = f"`{name}` already means something, so it cannot name {role}"
        return [Diagnostic("bad-name", message, span, "choose another name")]
    return []
