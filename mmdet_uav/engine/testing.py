"""Scoring a checkpoint with a config: what `mim test` does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config, DefaultScope

from mmdet_uav.datasets.read import reading_once
from mmdet_uav.datasets.records import LabelledData, class_mapping
from mmdet_uav.datasets.splits import HELD_OUT, scoring_split, seen_in
from mmdet_uav.engine import model_file
from mmdet_uav.engine.configs import dicts_in, innermost, merge_options
from mmdet_uav.engine.fit_data import checked_data, configured_data, fit_heads, point_at, score_with_our_loop
from mmdet_uav.engine.model_file import Description
from mmdet_uav.engine.runner import VehicleRunner
from mmdet_uav.engine.training import prepare
from mmdet_uav.errors import UserError, some
from mmdet_uav.upstream.checkpoints import read_checkpoint, weights_in


def classes_to_score(
    data: LabelledData, known: Sequence[str], wanted: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The classes that both the data and a model have, and notes on the rest."""
    chosen = data.choose_classes(wanted)
    classes = [chosen[index] for index in class_mapping(known, chosen) if index >= 0]
    if not classes:
        raise UserError(
            f"The model knows {some(known, 12)}, and {data.root} has {some(chosen, 12)}: no name is shared."
        )
    notes = []
    if unknown := [name for name in chosen if name not in classes]:
        notes.append(f"Scored on the model's own classes. It does not know: {some(unknown, 12)}.")
    if absent := [name for name, index in zip(known, class_mapping(known, data.classes), strict=True) if index < 0]:
        notes.append(f"Not scored, since the data has no such class: {some(absent, 12)}.")
    return classes, notes


@dataclass(frozen=True)
class Weights:
    """A checkpoint of ours or of stock MMDetection's."""

    tensors: dict[str, Any]
    class_names: list[str]
    description: Description | None

    @classmethod
    def fitting(cls, cfg: Config, path: str | Path, classes: Sequence[str] | None) -> "Weights":
        """Reads them, and gives `cfg` their class count and anchors. `classes` serve where the file names none."""
        checkpoint = read_checkpoint(path)
        tensors, description = weights_in(checkpoint, path), model_file.description_in(checkpoint, path)
        meta = checkpoint.get("meta")
        stored = meta.get("dataset_meta", {}).get("classes") or meta.get("CLASSES") if isinstance(meta, dict) else None
        if not (names := stored or classes):
            raise UserError(f"{path} does not name its classes. Give them, in the model's order, with --classes.")
        fit_heads(cfg.model, len(names))
        generator = cfg.model.get("bbox_head", {}).get("anchor_generator", {})
        for part in dicts_in(description.model if description else {}):
            if part.get("type") == generator.get("type") == "FittedAnchorGenerator":
                generator["sizes"] = part["sizes"]
        return cls(tensors, [str(name) for name in names], description)


def test(
    cfg: Config,
    checkpoint: str | Path,
    *,
    data: str | None = None,
    classes: Sequence[str] | None = None,
    split: str | None = None,
    results_dir: str | None = None,
    work_dir: str | Path | None = None,
    launcher: str = "none",
    options: Mapping[str, Any] | None = None,
    extra_metrics: Sequence[Any] = (),
) -> dict[str, float]:
    if not cfg.get("test_dataloader"):
        raise UserError(f"{cfg.filename} cannot be tested: it has no test_dataloader.")
    with reading_once(), DefaultScope.overwrite_default_scope("mmdet"):
        prepare(cfg, work_dir, launcher)
        merge_options(cfg, {key: value for key, value in (options or {}).items() if "dataloader" in key})
        weights = Weights.fitting(cfg, checkpoint, classes)
        if source := data or configured_data(cfg.test_dataloader)[0]:
            _fit_to_data(cfg, source, weights, classes, split, results_dir)
        merge_options(cfg, options)
        for key in ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"):
            cfg[key] = None
        # The file holds the averaged weights already.
        cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != "EMAHook"]
        runner = VehicleRunner.from_cfg(cfg)
        model_file.load_exactly(runner.detector, weights.tensors, checkpoint)
        runner._has_loaded = True
        runner.test_evaluator.metrics.extend(extra_metrics)
        return runner.test()


def _fit_to_data(
    cfg: Config,
    source: str,
    weights: Weights,
    classes: Sequence[str] | None,
    split_name: str | None,
    results_dir: str | None,
) -> None:
    data = checked_data(source)
    if results_dir and data.format not in ("uavdt", "visdrone"):
        raise UserError(f"--results is for UAVDT and VisDrone, which have toolkits; {source} is {data.format}.")
    scored, notes = classes_to_score(data, weights.class_names, classes)
    split_name = split_name or innermost(cfg.test_dataloader.dataset).get("split")
    trained_on = weights.description.trained_on if weights.description else []
    split = scoring_split(data, split_name, trained_on)
    notes += seen_in(split, trained_on)
    dataset = point_at(cfg.test_dataloader, source, scored, test_mode=True)
    dataset.split = dataset.metainfo.split = split.name
    if split.name == HELD_OUT:
        [(dataset.split, images)] = data.splits.items()
        unseen = set(split.images)
        dataset.indices = [index for index, image in enumerate(images) if image in unseen]
    score_with_our_loop(cfg, "test")
    cfg.test_cfg.class_names = weights.class_names
    plot = str(Path(cfg.work_dir, "precision_recall.png"))
    for metric in dicts_in(cfg.test_evaluator):
        if metric.get("type") == "VehicleMetric":
            metric.update(
                class_names=weights.class_names, notes=notes + [p.message for p in data.problems[:10]], plot=plot
            )
            metric["results_dir"] = results_dir or metric.get("results_dir")
