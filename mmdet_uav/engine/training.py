"""One training run, from a config and the command line's choices to `model.pth`."""

import inspect
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict, DefaultScope
from mmengine.dist import barrier, get_world_size

from mmdet_uav.datasets.read import cache_data_reads
from mmdet_uav.datasets.splits import splits_digest
from mmdet_uav.engine.checkpoints import fit_checkpoint_hook
from mmdet_uav.engine.configs import iter_dicts, merge_options
from mmdet_uav.engine.fine_tuning import fit_to_parent
from mmdet_uav.engine.fit_budget import fit_to_budget
from mmdet_uav.engine.fit_data import fit_to_data, fit_to_vehicle_size
from mmdet_uav.engine.fit_hardware import fit_batch_to_gpus, fit_norms_to_gpus
from mmdet_uav.engine.model_file_hook import ModelFileHook
from mmdet_uav.engine.processes import run_device, start_processes
from mmdet_uav.engine.refusals import FirstStepHook, explain_config_errors, explain_failures, refuse_unsupported
from mmdet_uav.engine.run_folder import claim_folder
from mmdet_uav.engine.run_pictures import BatchPictureHook, CurvesHook
from mmdet_uav.engine.run_record import RunRecordHook
from mmdet_uav.engine.runner import VehicleRunner
from mmdet_uav.engine.signals import StopRequest
from mmdet_uav.engine.user_parts import registered_class
from mmdet_uav.errors import UserError
from mmdet_uav.models.start_weights import pretrained_entry
from mmdet_uav.upstream.runner_state import request_resume

# The same weights, from the source that our own configs use.
_HUB_WEIGHTS = {f"torchvision://resnet{depth}": f"hf://timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101)}
_LENGTH_OPTIONS = {"train_cfg.max_epochs", "train_cfg.max_iters"}
# A stock config gives these in epochs or in micro-batches.
_SCHEDULE_OPTIONS = ("train_cfg", "param_scheduler", "optim_wrapper.accumulative", "default_hooks.checkpoint")


def train(
    cfg: Config,
    *,
    data: str | None = None,
    classes: Sequence[str] | None = None,
    parent: str | None = None,
    iters: int | None = None,
    work_dir: str | Path | None = None,
    resume: bool | str = False,
    seed: int | None = None,
    launcher: str = "none",
    options: Mapping[str, Any] | None = None,
    stop_request: StopRequest | None = None,
    detections_file: Path | None = None,
) -> Path:
    """Fits `cfg` in place, trains, and returns the model file. `options` override the fitted config.

    `parent` is a model to fine-tune. With a `stop_request`, a signal lets the step finish and saves it.
    `detections_file` gets the detections of the last validation.
    """
    options = options or {}
    if not all(cfg.get(key) for key in ("train_dataloader", "train_cfg", "optim_wrapper")):
        raise UserError(f"{cfg.filename} cannot train: it needs train_dataloader, train_cfg and optim_wrapper.")
    if iters and (lengths := options.keys() & _LENGTH_OPTIONS):
        raise UserError(f"--iters and {lengths.pop()} both set the run's length. Give one of them.")
    with cache_data_reads(), DefaultScope.overwrite_default_scope("mmdet"):
        if parent:
            is_length_set = bool(iters or options.keys() & _LENGTH_OPTIONS)
            iters = fit_to_parent(cfg, parent, is_length_set=is_length_set) or iters
        prepare_run(cfg, work_dir, launcher, options)
        randomness = cfg.setdefault("randomness", ConfigDict())
        randomness["seed"] = seed if seed is not None else randomness.get("seed") or 0
        refuse_unsupported(cfg)
        labelled = fit_to_data(cfg, data, classes)
        notes = fit_to_vehicle_size(cfg, labelled) if labelled and data else []
        later_options = _options_to_repeat(cfg, options)
        notes += fit_batch_to_gpus(cfg, run_device(cfg), get_world_size(), options)
        fit_to_budget(cfg, iters, get_world_size())
        notes += fit_norms_to_gpus(cfg, run_device(cfg), get_world_size())
        merge_options(cfg, later_options)
        fit_checkpoint_hook(cfg)
        _fit_start_weights(cfg)
        for metric in iter_dicts(cfg.get("val_evaluator")) if detections_file else ():
            if metric.get("type") == "VehicleMetric":
                metric["detections_file"] = str(detections_file)
        if cfg.get("resume"):  # in MMEngine, load_from then names the checkpoint
            resume = resume or cfg.get("load_from") or True
        cfg.resume = False

        first_step = FirstStepHook()
        with claim_folder(Path(cfg.work_dir), resume), explain_config_errors(cfg, first_step), explain_failures(cfg):
            runner = VehicleRunner.from_cfg(cfg)
            request_resume(runner, resume)
            runner.stop_request = stop_request or StopRequest(signals=())
            runner.splits_digest = labelled and splits_digest(labelled)
            record = RunRecordHook(cfg, labelled, notes)
            for hook in (ModelFileHook(), record, first_step, BatchPictureHook(), CurvesHook()):
                runner.register_hook(hook)
            runner.train()
            barrier()  # the first process is still writing the model file
    model_path = Path(runner.work_dir, "model.pth")
    runner.logger.info(f"The model is {model_path}")
    return model_path


def prepare_run(cfg: Config, work_dir: str | Path | None, launcher: str, options: Mapping[str, Any] | None) -> None:
    """What training and testing both do first. `options` are merged here, since they may name the data or device."""
    merge_options(cfg, options)
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem))
    cfg.launcher = "pytorch" if launcher == "none" and "LOCAL_RANK" in os.environ else launcher  # torchrun
    cfg.log_processor = ConfigDict({**(cfg.get("log_processor") or {}), "type": "ProgressLogProcessor"})
    if (logger := cfg.get("default_hooks", {}).get("logger")) is not None:
        logger["log_metric_by_epoch"] = False
    add_imports(cfg, ["mmdet_uav"])
    start_processes(cfg)


def add_imports(cfg: Config, modules: Sequence[str]) -> None:
    imports = cfg.setdefault("custom_imports", ConfigDict(imports=[]))
    names = [imports["imports"]] if isinstance(imports["imports"], str) else imports["imports"]
    imports["imports"] = list(dict.fromkeys([*modules, *names]))


def _options_to_repeat(cfg: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that override the fitted config. The others are in units that fitting converts to steps."""
    converted = ("train_cfg.max_epochs",) if cfg.train_cfg.get("type") == "StepLoop" else _SCHEDULE_OPTIONS
    return {key: value for key, value in options.items() if not key.startswith(converted)}


def _fit_start_weights(cfg: Config) -> None:
    for part in iter_dicts(cfg.model):
        if part.get("type") == "Pretrained":
            part["checkpoint"] = _HUB_WEIGHTS.get(part["checkpoint"], part["checkpoint"])
    backbone = cfg.model.get("backbone", {})
    has_start = pretrained_entry(backbone.get("init_cfg")) or pretrained_entry(cfg.model.get("init_cfg"))
    if has_start or backbone.get("pretrained") or cfg.get("load_from"):
        return
    # Nothing that starts fresh is frozen.
    backbone_class = registered_class(backbone.get("type"))
    if backbone_class and "norm_eval" in (*backbone, *inspect.signature(backbone_class).parameters):
        backbone["norm_eval"] = False
    if "frozen_stages" in backbone:
        backbone["frozen_stages"] = 0 if "EfficientNet" in backbone["type"] else -1  # its 0 is the others' -1
    if backbone.get("norm_cfg"):
        backbone["norm_cfg"]["requires_grad"] = True
