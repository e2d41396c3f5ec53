"""What this machine has, and the settings that suit it."""

import ctypes
import os
import platform
from functools import cache

import torch

from mmdet_uav.errors import UserError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def choose_precision(device: torch.device, wanted: str = "auto") -> torch.dtype:
    """Half precision only where the hardware computes it natively: emulated, it is slower than fp32."""
    if wanted in PRECISIONS:
        return PRECISIONS[wanted]
    if wanted != "auto":
        raise UserError(f"precision {wanted!r} is not one of: auto, {', '.join(PRECISIONS)}")
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # the classic stack's PyTorch cannot tell
    return torch.bfloat16 if has_bf16() else torch.float32


def cores_per_process() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def loader_workers() -> int:
    """On a CPU the network needs the cores, so a small machine loads images between steps."""
    cores = cores_per_process()
    return min(cores - 1 if best_device().type == "cuda" else cores // 8, 8)


@cache
def reuse_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, which zeroes it again page by page at the next layer.

    Keeping freed memory in the process halves the time of a MobileNet step on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
