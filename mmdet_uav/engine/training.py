"""One training run, from a config and the command line's choices to `model.pth`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config, ConfigDict, DefaultScope
from mmengine.hooks import Hook

from mmdet_uav.datasets.read import reading_once
from mmdet_uav.datasets.records import LabelledData
from mmdet_uav.datasets.splits import HELD_OUT, identity, seen_in, training_and_scoring
from mmdet_uav.engine.checkpoints import checkpoints_in
from mmdet_uav.engine.configs import dicts_in, innermost, merge_options
from mmdet_uav.engine.fit_budget import fit_to_budget
from mmdet_uav.engine.fit_data import fit_to_data
from mmdet_uav.engine.runner import ModelFileHook, VehicleRunner
from mmdet_uav.errors import UserError, counted, some
from mmdet_uav.files import written_whole
from mmdet_uav.models.start_weights import pretrained_entry

_CONFIG_HEADER = "# The config of this run, resolved by mmdet_uav.\n"
# The same weights, from the source that our own configs use.
_ON_THE_HUB = {f"torchvision://resnet{depth}": f"hf://timm/resnet{depth}.tv_in1k" for depth in (50, 101)}


def train(
    cfg: Config,
    *,
    data: str | None = None,
    classes: Sequence[str] | None = None,
    iters: int | None = None,
    work_dir: str | Path | None = None,
    resume: bool | str = False,
    seed: int | None = None,
    launcher: str = "none",
    options: Mapping[str, Any] | None = None,
) -> Path:
    """Fits `cfg` in place, trains, and returns the model file. `options` have the last word."""
    if not all(cfg.get(key) for key in ("train_dataloader", "train_cfg", "optim_wrapper")):
        raise UserError(f"{cfg.filename} cannot train: it needs train_dataloader, train_cfg and optim_wrapper.")
    with reading_once(), DefaultScope.overwrite_default_scope("mmdet"):
        prepare(cfg, work_dir, launcher)
        randomness = cfg.setdefault("randomness", ConfigDict())
        randomness["seed"] = seed if seed is not None else randomness.get("seed") or 0
        # Options that name the data have to be known before it is read.
        merge_options(cfg, {key: value for key, value in (options or {}).items() if "dataloader" in key})
        labelled = fit_to_data(cfg, data, classes)
        fit_to_budget(cfg, iters, int(os.environ.get("WORLD_SIZE", 1)))
        if (saving := cfg.setdefault("default_hooks", ConfigDict()).get("checkpoint")) is not None:
            saving["type"] = "SafeCheckpointHook"
        merge_options(cfg, options)
        _fit_start_weights(cfg)
        resume = resume or cfg.get("resume", False)
        _refuse_used_folder(Path(cfg.work_dir), resume)
        cfg.resume = False

        runner = VehicleRunner.from_cfg(cfg)
        runner._resume = resume
        runner.register_hook(ModelFileHook())
        runner.register_hook(_RecordOfRun(cfg, labelled))
        runner.train()
    model_path = Path(runner.work_dir, "model.pth")
    runner.logger.info(f"The model is {model_path}")
    return model_path


def prepare(cfg: Config, work_dir: str | Path | None, launcher: str) -> None:
    """What training and testing both set."""
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem))
    cfg.launcher = "pytorch" if launcher == "none" and "LOCAL_RANK" in os.environ else launcher  # torchrun
    if cfg.get("log_processor", {}).get("type") != "ProgressLogProcessor":
        cfg.log_processor = dict(type="ProgressLogProcessor")
    if (logger := cfg.get("default_hooks", {}).get("logger")) is not None:
        logger["log_metric_by_epoch"] = False
    imports = cfg.setdefault("custom_imports", ConfigDict(imports=[]))
    names = [imports["imports"]] if isinstance(imports["imports"], str) else imports["imports"]
    imports["imports"] = list(dict.fromkeys(["mmdet_uav", *names]))


def _fit_start_weights(cfg: Config) -> None:
    for part in dicts_in(cfg.model):
        if part.get("type") == "Pretrained":
            part["checkpoint"] = _ON_THE_HUB.get(part["checkpoint"], part["checkpoint"])
    backbone = cfg.model.get("backbone", {})
    has_start = pretrained_entry(backbone.get("init_cfg")) or pretrained_entry(cfg.model.get("init_cfg"))
    if not (has_start or backbone.get("pretrained") or cfg.get("load_from")):  # nothing that starts fresh is frozen
        backbone.update(
            {key: value for key, value in dict(frozen_stages=-1, norm_eval=False).items() if key in backbone}
        )
        if backbone.get("norm_cfg"):
            backbone["norm_cfg"]["requires_grad"] = True


def _refuse_used_folder(folder: Path, resume: bool | str) -> None:
    config, checkpoints = folder / "config.py", checkpoints_in(folder)
    if config.exists() and not config.read_bytes().startswith(_CONFIG_HEADER.encode()):
        raise UserError(f"{config} would be overwritten, and it is not a run's. Choose another --work-dir.")
    holds_a_run = checkpoints or (folder / "model.pth").exists() or any(folder.glob("epoch_*.pth"))
    is_own_checkpoint = isinstance(resume, str) and Path(resume).resolve().parent == folder.resolve()
    if holds_a_run and not (is_own_checkpoint or (resume is True and checkpoints)):
        way_out = "Add --resume to go on with it, or choose" if checkpoints and not resume else "Choose"
        raise UserError(f"{folder} holds an earlier run. {way_out} another --work-dir.")


class _RecordOfRun(Hook):
    """Logs the data, and writes `config.py` and a made split's `split.json`, once the run is sure to start."""

    def __init__(self, cfg: Config, data: LabelledData | None) -> None:
        self.cfg, self.data = cfg, data

    def before_train(self, runner: VehicleRunner) -> None:
        self.cfg.randomness.seed = runner.seed
        if self.data is not None:
            self._describe_data(runner, self.data)
        self._write(runner, "config.py", _CONFIG_HEADER + self.cfg.pretty_text)

    def _describe_data(self, runner: VehicleRunner, data: LabelledData) -> None:
        training, scoring = training_and_scoring(data)
        is_parted = scoring.name == HELD_OUT and "split" not in innermost(self.cfg.train_dataloader.dataset)
        scored = len(runner.val_dataloader.dataset) if runner.val_loop else 0
        dataset = runner.train_loop.stream.dataset
        while hasattr(dataset, "dataset") or hasattr(dataset, "datasets"):
            dataset = getattr(dataset, "dataset", None) or dataset.datasets[0]
        classes, images = dataset.metainfo["classes"], set(dataset.data_list)
        counts = np.bincount(np.concatenate([image.object_labels for image in images]), minlength=len(classes))
        runner.logger.info(
            f"{data.format} data at {data.root}: training on {counted(len(images), 'image')} of {training.name} "
            f"({', '.join(f'{count:,} {name}' for name, count in zip(classes, counts, strict=True))}), "
            f"{runner.train_loop.images_per_step} a step; {counted(scored, 'other')} to score."
        )
        skipped = set(innermost(self.cfg.train_dataloader.dataset).get("skip_groups", ()))
        if skipped := skipped & {image.group for image in training.images}:
            runner.logger.info(f"The config leaves out {some(sorted(skipped))}.")
        for problem in data.problems[:10]:
            runner.logger.warning(problem.message)
        for note in seen_in(scoring, runner.trained_on) if is_parted else []:
            if runner.iter:
                raise UserError(f"The data has changed since this run began. {note} Start a new run.")
            runner.logger.warning(note)
        if is_parted:
            runner.trained_on = sorted({*runner.trained_on, *map(identity, training.images)})
            sides = {split.name: [data.relative(image.path) for image in split.images] for split in (training, scoring)}
            self._write(runner, "split.json", json.dumps(sides, indent=1))
            is_apart = {image.group for image in training.images}.isdisjoint(image.group for image in scoring.images)
            how = (
                "whole videos or flights are"
                if is_apart
                else "no whole video or flight can be told, so the last images are"
            )
            runner.logger.info(f"The data has one split: {how} set aside. split.json lists them.")

    @staticmethod
    def _write(runner: VehicleRunner, name: str, text: str) -> None:
        if runner.rank == 0:
            with written_whole(Path(runner.work_dir, name)) as draft:
                draft.write_text(text, encoding="utf-8")
