"""The device of a run, and its processes."""

import atexit
import contextlib
import time
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch
from mmengine.dist import all_reduce, get_world_size, init_dist, is_distributed

from mmdet_uav.hardware import cores_per_process
from mmdet_uav.models.devices import choose_device


def run_device(cfg: Mapping[str, Any]) -> torch.device:
    device = choose_device(cfg.get("device"))
    has_processes = cfg.get("launcher", "none") != "none"
    if has_processes:  # each takes its own GPU; Apple's cannot be shared out
        return torch.device("cuda" if device.type == "cuda" else "cpu")
    return device


def start_processes(cfg: Mapping[str, Any]) -> None:
    """Joins the process group. This comes before all else, since only then is the number of processes known."""
    device = run_device(cfg)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if cfg.get("launcher", "none") == "none" or is_distributed():
        return
    settings = dict(cfg.get("env_cfg", {}).get("dist_cfg", {}))
    if device.type == "cpu" or not torch.distributed.is_nccl_available():  # Windows has no NCCL
        settings["backend"] = "gloo"
    # MMEngine reads each launcher's variables, but also selects a GPU where there is none.
    with mock.patch("torch.cuda.set_device") if device.type == "cpu" else contextlib.nullcontext():
        init_dist(cfg["launcher"], **settings)
    if settings.get("backend") == "gloo":  # leaving an NCCL group waits for all, which would hang a failed process
        atexit.register(_leave_process_group)


def _leave_process_group() -> None:
    """Or its threads may outlive the interpreter, and abort a run that has succeeded."""
    if is_distributed():
        time.sleep(0.2)  # a thread needs the GIL to free the last message's tensors, and cannot be joined
        torch.distributed.destroy_process_group()


def all_reduce_max(*numbers: int) -> list[int]:
    """For each number, the largest that any process has."""
    if get_world_size() == 1:
        return list(numbers)
    shared = torch.tensor(numbers)
    all_reduce(shared, op="max")
    return shared.tolist()


def loader_workers(device: torch.device) -> int:
    """0, 1, 2, 4 or 8. On a CPU the network needs the cores, so a small machine loads images between steps."""
    cores = cores_per_process()
    spare = cores // 8 if device.type == "cpu" else max(cores - 1, cores // 2 * 2)
    return max(count for count in (0, 1, 2, 4, 8) if count <= spare)
