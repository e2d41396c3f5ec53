"""Fitting a config's schedule to a number of optimiser steps: what `--iters` does."""

import math
from typing import Any

from mmdet.registry import DATASETS
from mmengine import Config, ConfigDict

MIN_VAL_INTERVAL = 1000  # a short run is not spent on scoring
DEFAULT_CHECKPOINT_INTERVAL = 2000


def fit_to_budget(cfg: Config, steps: int | None, processes: int = 1) -> None:
    """Also turns a stock schedule, in epochs or in micro-batches, into one in steps on `StepLoop`."""
    loop = cfg.train_cfg
    schedulers = cfg.get("param_scheduler") or []
    schedulers = schedulers if isinstance(schedulers, list) else [schedulers]
    if loop.get("type") != "StepLoop":
        loop = cfg.train_cfg = _as_steps(cfg, schedulers, steps, processes)
    if steps is not None and steps != loop.max_iters:
        factor = steps / loop.max_iters
        for scheduler in schedulers:
            _scale(scheduler, factor)
        interval = loop.get("val_interval", MIN_VAL_INTERVAL)
        loop.val_interval = max(round(interval * factor), min(interval, MIN_VAL_INTERVAL))
        loop.max_iters = steps
    if steps is not None and (saving := cfg.get("default_hooks", {}).get("checkpoint")):
        saving["interval"] = min(saving.get("interval", steps), max(math.ceil(steps / 4), 5))


def _as_steps(cfg: Config, schedulers: list[dict[str, Any]], steps: int | None, processes: int) -> ConfigDict:
    loop = cfg.train_cfg
    passes = cfg.optim_wrapper.pop("accumulative_counts", 1)
    images_per_step = cfg.train_dataloader.get("batch_size", 1) * passes * processes  # a stock batch is one GPU's
    by_epoch = "max_epochs" in loop
    if by_epoch:
        if steps is None:
            images = len(DATASETS.build(cfg.train_dataloader.dataset))
            steps = loop.max_epochs * math.ceil(images / images_per_step)
        unit = steps / loop.max_epochs
    else:
        unit = 1 / passes
        steps = max(round(loop.max_iters * unit), 1)
    for scheduler in schedulers:
        if scheduler.get("by_epoch", True) or not by_epoch:
            _scale(scheduler, unit)
        else:  # a warm-up, which may take no more than the first epoch
            _scale(scheduler, min(1 / passes, unit / scheduler.get("end", 1)))
        scheduler["by_epoch"] = False
        scheduler.pop("convert_to_iter_based", None)

    saving = cfg.setdefault("default_hooks", ConfigDict()).setdefault("checkpoint", ConfigDict(type="CheckpointHook"))
    if saving:
        saving.update(by_epoch=False, interval=DEFAULT_CHECKPOINT_INTERVAL)
    val_interval = max(round(loop.get("val_interval", 1 if by_epoch else 1000) * unit), MIN_VAL_INTERVAL)
    return ConfigDict(type="StepLoop", max_iters=steps, val_interval=val_interval, images_per_step=images_per_step)


def _scale(scheduler: dict[str, Any], factor: float) -> None:
    begin = round(scheduler.get("begin", 0) * factor)
    if "begin" in scheduler:
        scheduler["begin"] = begin
    if "end" in scheduler:  # a warm-up of one step would never end
        scheduler["end"] = max(round(scheduler["end"] * factor), begin + 2)
    for key in {"T_max", "step_size", "total_steps"} & scheduler.keys():
        scheduler[key] = max(round(scheduler[key] * factor), 1)
    for key in {"milestones", "periods"} & scheduler.keys():
        scheduler[key] = [max(round(value * factor), 1) for value in scheduler[key]]
    if scheduler["type"].startswith("Exponential"):
        scheduler["gamma"] **= 1 / factor
