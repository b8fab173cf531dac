"""Turns off the GPUs' rounding of float32 products to ten bits, and touches no other flag."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

import torch


class Tf32Switch:
    """The flags are the whole process's, so the first thread in sets them for all."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = Lock(), 0, ExitStack()

    @contextmanager
    def off(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self._turn_off()
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.undo.close()

    def _turn_off(self) -> None:
        backends: Any = torch.backends
        cudnn, matmul = backends.cudnn, backends.cuda.matmul
        for part in (cudnn.conv, cudnn.rnn, matmul, backends.mkldnn.matmul):
            self.undo.callback(setattr, part, "fp32_precision", part.fp32_precision)
        # PyTorch has two interfaces to these, and only setting the older keeps both readable.
        if cudnn.conv.fp32_precision == "tf32":
            self.undo.callback(setattr, cudnn, "allow_tf32", True)
            cudnn.allow_tf32 = False
        if matmul.fp32_precision == "tf32":
            level = "medium" if backends.mkldnn.matmul.fp32_precision == "bf16" else "high"
            self.undo.callback(torch.set_float32_matmul_precision, level)
            torch.set_float32_matmul_precision("highest")


TF32 = Tf32Switch()
