"""MMEngine's Runner, tuned for the hardware, on CPUs too, with checkpoints that are whole and hold no code."""

import itertools
import os
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import Runner
from torch import nn

from mmdet_uav.engine import model_file
from mmdet_uav.engine.checkpoints import load_latest_checkpoint
from mmdet_uav.engine.configs import find_test_pipeline, iter_dicts
from mmdet_uav.engine.fine_tuning import load_parent_weights
from mmdet_uav.engine.frame_settings import read_frame_settings
from mmdet_uav.engine.model_config import build_detector, inference_config
from mmdet_uav.engine.processes import loader_workers, run_device
from mmdet_uav.engine.progress import filter_console_log
from mmdet_uav.engine.resuming import resume_run, run_state
from mmdet_uav.engine.signals import StopRequest
from mmdet_uav.errors import UserError, format_count
from mmdet_uav.hardware import cores_per_process
from mmdet_uav.inference.description import Description, to_builtin
from mmdet_uav.models.devices import choose_precision
from mmdet_uav.models.optimization import optimize_for_device
from mmdet_uav.models.start_weights import check_pretrained_weights
from mmdet_uav.upstream.checkpoints import read_checkpoint, weights_only_loading
from mmdet_uav.upstream.runner_state import (
    extend_timestamp,
    mark_weights_loaded,
    requested_resume,
    send_batches_without_waiting,
)

# These raise on an overflow in fp16, before the step could be taken again.
_FAIL_ON_NAN = ("SimOTAAssigner", "HungarianAssigner", "PAAHead")
_runs_in_this_process = itertools.count()


class VehicleRunner(Runner):
    trained_on: list[str] = []
    splits_digest: str | None = None
    stop_request: StopRequest | None = None
    device: torch.device
    precision: torch.dtype

    @property
    def detector(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        self.device = run_device(self.cfg)
        self.precision = choose_precision(self.device, self.cfg.get("precision", "auto"))
        has_strict_assigner = any(part.get("type") in _FAIL_ON_NAN for part in iter_dicts(self.cfg.get("model")))
        if self.precision == torch.float16 and self.cfg.get("precision", "auto") == "auto" and has_strict_assigner:
            self.precision = torch.float32
        if self.device.type == "cpu" and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(min(torch.get_num_threads(), cores_per_process() - loader_workers(self.device)))
        super().setup_env(env_cfg)
        if earlier_runs := next(_runs_in_this_process):
            extend_timestamp(self, f"_{earlier_runs}")

    def build_visualizer(self, visualizer: dict[str, Any] | None = None) -> Any:
        return super().build_visualizer(visualizer and {**visualizer, "name": self.experiment_name})

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        filter_console_log(logger)
        return logger

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        workers = (self.cfg.get("train_dataloader") or {}).get("num_workers", loader_workers(self.device))
        self.logger.info(
            f"PyTorch {torch.__version__}, {self.world_size} × {name}, "
            f"{format_count(torch.get_num_threads(), 'thread')}, "
            f"{format_count(workers, 'loader worker')}, "
            f"{str(self.precision).removeprefix('torch.')}, seed {self.seed}. "
            f"Writing to {self.work_dir}"
        )

    def dump_config(self) -> None:
        """Training writes `config.py` itself, once it is sure to start."""

    def build_model(self, model: Any) -> nn.Module:
        detector = build_detector(model, self.cfg.filename or "the config")
        self.weight_names = set(detector.state_dict())  # DDQ gives some layers a second name as it trains
        return detector

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        optimize_for_device(model, self.device, self.precision)
        if self.device.type == "cuda":
            send_batches_without_waiting(model.data_preprocessor)
            return super().wrap_model(model_wrapper_cfg, model)
        model = revert_sync_batchnorm(model)  # MMEngine would move it to the best device, and name a GPU to DDP
        if not self.distributed:
            return model
        unused = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=unused)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        """Only fp16 needs its loss scaled. Autocast is the model's own, from `optimize_for_device`."""
        if isinstance(optim_wrapper, dict) and optim_wrapper.get("type") in (None, "OptimWrapper", "AmpOptimWrapper"):
            is_fp16 = self.precision == torch.half
            if is_fp16 and self.device.type != "cuda":
                raise UserError("precision=fp16 trains on a CUDA GPU only, where its loss is scaled. Use auto or bf16.")
            dropped = ("dtype", "accumulative_counts") if is_fp16 else ("dtype", "accumulative_counts", "loss_scale")
            optim_wrapper = {key: value for key, value in optim_wrapper.items() if key not in dropped}
            if torch.__version__ < "2.4":  # no fused optimisers on a CPU
                optim_wrapper["optimizer"].pop("fused", None)
            clipping = optim_wrapper.get("clip_grad")
            if clipping and self.device.type == "cpu":  # PyTorch batches it by default only on a GPU
                optim_wrapper["clip_grad"] = {"foreach": True, **clipping}
            optim_wrapper["type"] = "AmpOptimWrapper" if is_fp16 else "OptimWrapper"
        return super().build_optim_wrapper(optim_wrapper)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict[str, Any] | None = None) -> None:
        if auto_scale_lr and auto_scale_lr.get("enable"):
            for group in optim_wrapper.param_groups:
                group["lr"] *= self.train_loop.images_per_step / auto_scale_lr["base_batch_size"]

    def _init_model_weights(self) -> None:
        """Does nothing here: `load_or_resume` knows whether start weights are needed."""

    def load_or_resume(self) -> None:
        if mark_weights_loaded(self):
            return
        if source := requested_resume(self):
            if (
                found := (source, read_checkpoint(source))
                if isinstance(source, str)
                else load_latest_checkpoint(self.work_dir)
            ):
                resume_run(self, *found)
                return
            self.logger.info(f"{self.work_dir} has no checkpoint yet, so training starts at step 1.")
        parent = self.cfg.get("load_from")
        if parent:  # it holds the whole backbone, so ImageNet's need not be fetched
            self.detector.backbone.init_cfg = None
        check_pretrained_weights(self.detector.backbone)
        with weights_only_loading():
            super()._init_model_weights()
        if parent:
            load_parent_weights(self, parent)

    def description(self) -> Description:
        classes = self.train_dataloader.dataset.metainfo["classes"]
        frames = read_frame_settings(self.detector, find_test_pipeline(self.cfg), classes)
        return Description(frames, inference_config(self.cfg.model), self.trained_on)

    def _content(self, description: Description) -> dict[str, Any]:
        content = model_file.file_content(description, self.detector.state_dict())
        self.call_hook("before_save_checkpoint", checkpoint=content)  # puts averaged weights in place
        weights = content["state_dict"]
        content["state_dict"] = {name: value.cpu() for name, value in weights.items() if name in self.weight_names}
        model_file.require_finite(content["state_dict"], f"Training stops at step {self.iter}, which is not saved")
        return content

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = False,
        backend_args: None = None,
    ) -> None:
        content = self._content(self.description())
        content["meta"].update({"epoch": 0, "iter": self.iter, **(meta or {}), **run_state(self)})
        content["message_hub"] = dict(log_scalars={}, runtime_info={}, resumed_keys={})  # the stock Runner needs one
        if save_optimizer:
            content["optimizer"] = to_builtin(self.optim_wrapper.state_dict())
        if save_param_scheduler and self.param_schedulers:
            content["param_schedulers"] = [to_builtin(each.state_dict()) for each in self.param_schedulers]
        model_file.save(content, Path(out_dir, filename))

    @master_only
    def save_model(self, metrics: dict[str, float], name: str = "model.pth") -> None:
        content = self._content(self.description().with_scores(metrics))
        model_file.save({key: content[key] for key in ("meta", "state_dict")}, Path(self.work_dir, name))
