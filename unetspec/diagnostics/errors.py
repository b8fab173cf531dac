"""The exceptions that users are meant to see."""

from collections.abc import Iterable

from unetspec.diagnostics.diagnostic import Diagnostic, in_order
from unetspec.diagnostics.render import render


class UnetspecError(Exception):
    """The spec, the data or the model is wrong."""


class UsageError(UnetspecError):
    """The call is wrong."""


class SpecError(UnetspecError):
    """The spec has errors, which `diagnostics` lists."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = in_order(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return render(self.diagnostics)
