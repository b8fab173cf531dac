"""Switches a function to torch.compile, where the work that is left repays the wait."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch

T = TypeVar("T")
Function = Callable[..., Any]
# Compiling takes about a minute the first time; PyTorch keeps the result on disk for the next.
WORTHWHILE_SECONDS = 240.0
DEVICES = ("cuda",)  # on a CPU it was measured to gain nothing


class Compiling:
    def __init__(self, function: Function, device: torch.device) -> None:
        self.eager, self.may_compile = function, device.type in DEVICES
        self.compiled: Function | None = None

    def expect(self, seconds: float) -> bool:
        """Returns whether it has switched just now."""
        if not (self.may_compile and seconds > WORTHWHILE_SECONDS):
            return False
        self.compiled, self.may_compile = torch.compile(self.eager), False
        return True

    def run(self, work: Callable[[Function], T]) -> T:
        """`work` calls the function. It may take gradients too, which compiles more."""
        if self.compiled is not None:
            try:
                return work(self.compiled)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # such as a missing compiler; a true fault comes again
                self.compiled = None
                warnings.warn(f"going on without torch.compile: {str(error)[:200]}", stacklevel=1)
        return work(self.eager)
