"""Training several detectors on the same data, crops, seeds and budget, for one table."""

import copy
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmdet_uav.datasets.checks import read_checked_data
from mmdet_uav.datasets.read import absolute_source
from mmdet_uav.datasets.records import LabelledData, LabelledImage, class_mapping
from mmdet_uav.datasets.splits import classes_to_score, labels_digest, train_val_splits, training_overlap_notes
from mmdet_uav.deploy.timing import time_interleaved
from mmdet_uav.detections import Detections
from mmdet_uav.engine.checkpoints import list_checkpoints
from mmdet_uav.engine.configs import fixed_input_size, iter_dicts, load_config, load_recipe, merge_options
from mmdet_uav.engine.model_file import read_description
from mmdet_uav.engine.signals import StopRequest
from mmdet_uav.engine.training import train
from mmdet_uav.errors import UserError, format_names
from mmdet_uav.evaluation.comparison import OUTPUT_FILES, Comparison, Entry, Run
from mmdet_uav.evaluation.results import load_detections
from mmdet_uav.files import atomic_write, read_text, staged_outputs
from mmdet_uav.inference.detector import Detector
from mmdet_uav.inference.runtimes import find_model_file
from mmdet_uav.media.images import read_image
from mmdet_uav.models.start_weights import pretrained_entry
from mmdet_uav.upstream.checkpoints import read_checkpoint
from mmdet_uav.workflows.benchmark import is_export, measure_cost, prepare_our_inference
from mmdet_uav.workflows.evaluate import detect_images

logger = logging.getLogger(__name__)
OWN_RECIPE = "own"
DETECTIONS_FILE = "detections.npz"


def compare(
    subjects: Sequence[str],
    source: str,
    out: Path,
    *,
    classes: Sequence[str] | None = None,
    iters: int | None = None,
    seeds: Sequence[int] = (0,),
    recipe: str | None = None,
    own: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    stop_request: StopRequest | None = None,
) -> Comparison:
    """Each config gives its model, and `recipe` (by default the first config) all else. Finished runs are kept.

    The configs in `own` join the table with their own recipes. A subject that is a finished model is only scored.
    """
    subjects = [*subjects, *own]
    entries = {subject: Entry(_name(subject), is_trained_here=not _is_model(subject)) for subject in subjects}
    names = [entries[subject].name for subject in subjects]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"Two configs or models are called {format_names(twice)}. Rename one.")
    configs = [subject for subject, entry in entries.items() if entry.is_trained_here]
    data = read_checked_data(source)
    chosen = data.choose_classes(classes)
    frame = read_image(next(split.images[0] for split in train_val_splits(data)[::-1] if split.images).path)
    shared = None if recipe == OWN_RECIPE or not configs else load_recipe(recipe or configs[0])
    trial = _Trial(absolute_source(source), data, chosen, iters, dict(options or {}), stop_request)

    for subject, entry in entries.items():
        if not entry.is_trained_here:
            with _record_failure(entry):
                trial.score_model(entry, subject)
    for seed in seeds:
        for config in configs:
            entry = entries[config]
            with _record_failure(entry):
                cfg = _apply_recipe(load_config(config), None if config in own else shared)
                trial.train(entry, cfg, seed, out / (entry.name if seed == seeds[0] else f"{entry.name}-seed{seed}"))
    _measure_speed(list(entries.values()), frame)

    training = f"Steps: {iters or 'as the recipe has'}. Seeds: {format_names(seeds, 12)}. " if configs else ""
    method = (
        f"Data: {data.root.name} ({format_names(chosen, 12)}){', split by video' if data.is_split_by_video else ''}. "
        f"{training}{f'Options: {dict(options)}. ' if options else ''}COCO figures in percent. FLOPs, and latency "
        f"from pixels to boxes, are for one {frame.shape[1]}×{frame.shape[0]} frame of the data."
    )
    warnings = [problem.message for problem in data.problems if problem.kind.startswith("shared")]
    comparison = Comparison.of(list(entries.values()), chosen, " ".join([method, *warnings]))
    with staged_outputs(out, OUTPUT_FILES, overwrite=True) as staging:
        comparison.write(staging)
    return comparison


def _is_model(subject: str) -> bool:
    return Path(subject).suffix != ".py" and find_model_file(subject) is not None


def _name(subject: str) -> str:
    """A run's `model.pth` goes by its folder."""
    path = Path(subject).absolute()
    return path.parent.name if path.name == "model.pth" else path.name.removesuffix(".py")


@contextmanager
def _record_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # one run's failure, of whatever kind, must not lose the others
        entry.facts["failure"] = " ".join(str(error).split())[:300] or type(error).__name__
        logger.warning("%s failed: %s", entry.name, error)


def _apply_recipe(cfg: Config, shared: Config | None) -> Config:
    """A model whose anchors hold for one input size keeps its own recipe, unless the shared one has that size."""
    size = fixed_input_size(cfg.model)
    if shared is None or (size and size != fixed_input_size(shared.get("model", {}))):
        return cfg
    joined = copy.deepcopy(shared)
    joined.model = cfg.model
    if cfg.model.get("roi_head", {}).get("mask_head"):
        for step in iter_dicts(joined.train_dataloader):
            if step.get("type") == "LoadAnnotations":
                step.update(with_mask=True, poly2mask=False)
    return joined


@dataclass(frozen=True)
class _Trial:
    """What all entries of a comparison share."""

    source: str
    data: LabelledData
    classes: list[str]
    iters: int | None
    options: dict[str, Any]
    stop_request: StopRequest | None

    def train(self, entry: Entry, cfg: Config, seed: int, folder: Path) -> None:
        budget: dict[str, Any] = dict(
            data=self.source, classes=self.classes, iters=self.iters, seed=seed, options=self.options
        )
        request = json.dumps({**budget, "labels": labels_digest(self.data), "config": cfg.to_dict()}, default=str)
        request_file, model, stored = folder / "request.json", folder / "model.pth", folder / DETECTIONS_FILE
        has_begun = bool(list_checkpoints(folder)) or model.exists()
        if has_begun and not (request_file.exists() and read_text(request_file) == request):
            raise UserError(f"{folder} holds a run with another config, data or budget. Choose another --out.")
        facts = {"recipe": Path(cfg.filename).stem, "start": _start_weights(cfg, self.options)}
        if not _scores(model):
            with atomic_write(request_file) as draft:
                draft.write_text(request, encoding="utf-8")
            train(cfg, work_dir=folder, resume=True, stop_request=self.stop_request, detections_file=stored, **budget)
        if not (scores := _scores(model)):
            raise UserError("it has no validation to give a score.")
        entry.facts |= facts
        if stored.exists():
            paths, detections = load_detections(stored, self.classes)
            by_path = {image.path: image for images in self.data.splits.values() for image in images}
            self._add_run(entry, model, [by_path[path] for path in paths], detections, scores)
        else:
            self.score_model(entry, model)

    def score_model(self, entry: Entry, model: str | Path) -> None:
        detector = Detector(model, zoom=1, for_scoring=True)
        classes_to_score(self.data, detector.class_names, self.classes)  # it refuses a model that shares none
        is_unknown = class_mapping(self.classes, detector.class_names) < 0
        if unknown := [name for name, lacks in zip(self.classes, is_unknown, strict=True) if lacks]:
            entry.notes.append(f"It does not know {format_names(unknown, 12)}, which score 0.")
        split = train_val_splits(self.data)[1]
        entry.notes += training_overlap_notes(split, detector.description.trained_on)
        detections = detect_images(detector, split.images, entry.notes)
        self._add_run(entry, model, split.images, detections, detector.description.scores)

    def _add_run(
        self,
        entry: Entry,
        model: str | Path,
        images: Sequence[LabelledImage],
        detections: Sequence[Detections],
        scores: Mapping[str, float],
    ) -> None:
        mapping = class_mapping(self.data.classes, self.classes)
        images = [image.relabel(mapping) for image in images]
        entry.runs.append(Run.of(str(model), images, detections, self.classes, scores.get("training_seconds")))


def _start_weights(cfg: Config, options: Mapping[str, Any]) -> str:
    cfg = copy.deepcopy(cfg)
    merge_options(cfg, options)
    backbone = pretrained_entry(cfg.model.get("backbone", {}).get("init_cfg")) or {"checkpoint": "random"}
    return cfg.get("load_from") or backbone["checkpoint"]


def _scores(model: Path) -> dict[str, float]:
    description = read_description(read_checkpoint(model), model) if model.exists() else None
    return description.scores if description else {}


def _measure_speed(entries: Sequence[Entry], frame: np.ndarray) -> None:
    """Of each entry's first run."""
    timed = []
    for entry in (entry for entry in entries if entry.runs):
        with _record_failure(entry):
            if not is_export(entry.runs[0].model):
                cost = measure_cost(entry.runs[0].model, frame)
                entry.facts |= {"M params": cost.parameters / 1e6, "GFLOPs": cost.flops / 1e9}
            timed.append(entry)
    makers = [partial(prepare_our_inference, entry.runs[0].model, frame) for entry in timed]
    for entry, stages in zip(timed, time_interleaved(makers, rounds=3), strict=True):
        entry.facts["latency ms"] = stages["total"]
