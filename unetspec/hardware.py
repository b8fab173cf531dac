"""What the machine has, found without a framework."""

import ctypes
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
GPU_DRIVERS = ("nvidiactl", "nvmap", "kfd", "dxg")  # NVIDIA, Jetson, ROCm and WSL


def may_have_gpu() -> bool:
    """False only where no framework could find one, which spares importing one to ask."""
    if platform.system() != "Linux" or shutil.which("nvidia-smi"):
        return True
    return any(Path("/dev", name).exists() for name in GPU_DRIVERS)


def cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gpu_precision_for(generation: int) -> str:
    return "bfloat16" if generation >= 8 else "float16" if generation == 7 else "float32"


@cache
def cpu_precision() -> str:
    """bfloat16 pays only where the processor computes in it."""
    info = Path("/proc/cpuinfo")
    native = info.exists() and re.search(r"\b(avx512|amx)_bf16\b", info.read_text())
    return "bfloat16" if native else "float32"


def used_memory() -> int:
    return int(psutil.Process().memory_info().rss)


def free_memory() -> int:
    """What this process can still take, inside a container too."""
    free = int(psutil.virtual_memory().available)
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        return min(free, max(int(text) - used_memory(), 0))
    return free


def _tune_allocator(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for setting, value in settings.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)


def return_freed_memory() -> None:
    """Keeps freed tiles from piling up in the heap, where they would count against a budget."""
    _tune_allocator({M_MMAP_THRESHOLD: 2**20})


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Has glibc keep freed tensors' pages, which every step would otherwise fault in again."""
    _tune_allocator({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1})
    try:
        yield
    finally:
        # The values that glibc's own tuning ends at in a process with large arrays.
        _tune_allocator({M_MMAP_MAX: 2**16, M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**26})
