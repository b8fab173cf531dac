"""Places in a spec, findings about them, and the errors that carry those to a user."""

from unetspec.diagnostics.diagnostic import Diagnostic, Label, Source, Span, in_order
from unetspec.diagnostics.errors import SpecError, UnetspecError, UsageError
from unetspec.diagnostics.render import render
from unetspec.diagnostics.wording import (
    closest,
    counted,
    did_you_mean,
    listed,
    shape_text,
    suggestion,
)

__all__ = [
    "Diagnostic",
    "Label",
    "Source",
    "Span",
    "SpecError",
    "UnetspecError",
    "UsageError",
    "closest",
    "counted",
    "did_you_mean",
    "in_order",
    "listed",
    "render",
    "shape_text",
    "suggestion",
]
