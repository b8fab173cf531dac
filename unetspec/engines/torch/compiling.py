"""Switches a model to torch.compile, where the work that is left repays the wait."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

T = TypeVar("T")
# Compiling takes about a minute the first time; PyTorch keeps the result on disk for the next.
WORTHWHILE_SECONDS = 240.0
DEVICES = ("cuda",)  # on a CPU it was measured to gain nothing


class Compiling:
    def __init__(self, model: nn.Module, device: torch.device, graphs: bool) -> None:
        """`graphs` asks for CUDA graphs, which suit a call that always has one size."""
        self.eager, self.may_compile = model, device.type in DEVICES
        self.mode: dict[str, Any] = (
            {"mode": "reduce-overhead"} if graphs and device.type == "cuda" else {}
        )
        self.compiled: Any = None

    def expect(self, seconds: float) -> None:
        if self.may_compile and seconds > WORTHWHILE_SECONDS:
            self.compiled = torch.compile(self.eager, **self.mode)
            self.may_compile = False

    def run(self, work: Callable[[nn.Module], T]) -> T:
        if self.compiled is not None:
            try:
                torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
                return work(self.compiled)
            except Exception as error:  # such as a missing compiler; a true fault comes again
                self.compiled = None
                self.eager.zero_grad()
                warnings.warn(f"going on without torch.compile: {str(error)[:200]}", stacklevel=1)
        return work(self.eager)
