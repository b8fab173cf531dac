"""Replays a training step as one CUDA graph, in place of launching its hundreds of kernels."""

import gc
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

# Ordinary steps come first, in which cuDNN picks its kernels and the optimiser makes its state.
WARM_UP_STEPS = 3


class GraphedStep:
    """`step` must read its inputs from the same tensors each time, and never wait for the card."""

    def __init__(self, step: Callable[[], Tensor], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self.steps, self.may_capture = 0, True
        self.captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self) -> Tensor:
        """The next call overwrites the result."""
        self.steps += 1
        with torch.cuda.device(self.device):
            if self.captured is None and self.may_capture and self.steps > WARM_UP_STEPS:
                self._capture()
            if self.captured is None:
                return self._on_side_stream()
            graph, result = self.captured
            graph.replay()
            return result

    def _on_side_stream(self) -> Tensor:
        """Capture needs a stream of its own, and autograd remembers the one that it ran on."""
        main = torch.cuda.current_stream()
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            result = self.step()
        main.wait_stream(self.stream)
        return result

    def _capture(self) -> None:
        """Records the step without running it."""
        gc.collect()  # freeing an earlier graph in the middle of the capture would spoil it
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            # Other threads of the program may use the card meanwhile.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                result = self.step()
        except RuntimeError as error:  # such as a user's op that reads a value back
            torch.cuda.set_stream(main)
            self.may_capture = False
            warnings.warn(f"going on without a CUDA graph: {str(error)[:200]}", stacklevel=1)
        else:
            self.captured = graph, result
