"""Several models' scores side by side, and which of their differences are outside the noise."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mmdet_uav.datasets.records import LabelledImage
from mmdet_uav.detections import Detections
from mmdet_uav.evaluation.noise import CONFIDENCE, RESAMPLES, FlightBootstrap, Runs, measure_difference
from mmdet_uav.evaluation.protocols import score
from mmdet_uav.evaluation.report import COCO_FIGURES
from mmdet_uav.evaluation.tables import Row, format_latex, format_markdown, write_csv

OUTPUT_FILES = ("compare.md", "compare.csv", "compare.tex", "compare.png", "differences.csv")
_FACTS = ("M params", "GFLOPs", "latency ms", "training min", "recipe", "start", "note", "failure")
_DIFFERENCE_COLUMNS = ("higher", "lower", "AP difference", "from", "to", "verdict")
_NOISE_METHOD = (
    f"From and to bound a {CONFIDENCE:.0%} interval, for each pair on its own. It joins the spread between seeds "
    f"with that of {RESAMPLES:,} paired resamples of the scored flights or videos."
)


@dataclass(frozen=True)
class Run:
    """One model file's scores. Its detections are not kept: a large split has millions."""

    model: str
    figures: dict[str, float | None]
    image_paths: frozenset[str]
    flights: int
    resampled_ap: np.ndarray

    @classmethod
    def of(
        cls,
        model: str,
        images: Sequence[LabelledImage],
        detections: Sequence[Detections],
        classes: Sequence[str],
        training_seconds: float | None,
    ) -> "Run":
        result, bootstrap = score(images, detections, classes), FlightBootstrap(images, classes)
        figures = {**result.figures, **{f"AP {name}": ap for name, ap in result.by_class.items()}}
        figures["training min"] = training_seconds and training_seconds / 60
        paths = frozenset(image.path for image in images)
        return cls(model, figures, paths, bootstrap.flights, bootstrap.scores(detections))


@dataclass
class Entry:
    """A config with a run for each seed, or a finished model."""

    name: str
    is_trained_here: bool
    runs: list[Run] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def values(self, figure: str) -> list[float]:
        return [value for run in self.runs if (value := run.figures[figure]) is not None]

    def as_row(self) -> Row:
        row: Row = {"config": self.name, **self.facts}
        for figure in self.runs[0].figures if self.runs else ():
            if values := self.values(figure):
                row[figure] = statistics.mean(values)
        if self.runs and self.is_trained_here:
            row["seeds"] = len(self.runs)
        if len(self.values("AP")) > 1:
            row["SD of AP"] = statistics.stdev(self.values("AP"))
        if self.notes:
            row["note"] = " ".join(self.notes[:3])
        return row


def _differences(entries: Sequence[Entry]) -> Iterator[Row]:
    scored = [entry for entry in entries if entry.values("AP")]
    scored.sort(key=lambda entry: -statistics.mean(entry.values("AP")))
    for higher, lower in itertools.combinations(scored, 2):
        row: Row = {"higher": higher.name, "lower": lower.name}
        if len({run.image_paths for run in (*higher.runs, *lower.runs)}) > 1:
            yield row | {"verdict": "cannot be told: scored on other images"}
            continue
        first, second = (Runs(each.values("AP"), [run.resampled_ap for run in each.runs]) for each in (higher, lower))
        difference = measure_difference(first, second, higher.runs[0].flights)
        row["AP difference"] = difference.ap
        if difference.margin is None:
            yield row | {"verdict": "cannot be told: one flight"}
            continue
        if not difference.is_outside_noise:
            verdict = "within the noise"
        elif any(each.is_trained_here and len(each.runs) == 1 for each in (higher, lower)):
            verdict = "outside the flights' noise; one seed"
        else:
            verdict = "outside the noise"
        yield row | {
            "from": difference.ap - difference.margin,
            "to": difference.ap + difference.margin,
            "verdict": verdict,
        }


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    columns: list[str]
    differences: list[Row]
    method: str

    @classmethod
    def of(cls, entries: Sequence[Entry], classes: Sequence[str], method: str) -> "Comparison":
        by_class = [f"AP {name}" for name in classes]
        columns = ["config", "seeds", "AP", "SD of AP", *COCO_FIGURES[1:], *by_class, *_FACTS]
        return cls([entry.as_row() for entry in entries], columns, list(_differences(entries)), method)

    @property
    def failed(self) -> list[str]:
        return [row["config"] for row in self.rows if "failure" in row]

    def __str__(self) -> str:
        parts = [format_markdown(self.rows, self.columns), self.method]
        if self.differences:
            parts += [format_markdown(self.differences, _DIFFERENCE_COLUMNS), _NOISE_METHOD]
        return "\n\n".join(parts)

    def write(self, out: Path) -> None:
        (out / "compare.md").write_text(f"{self}\n", encoding="utf-8")
        for_paper = self.columns[: self.columns.index("training min")]
        (out / "compare.tex").write_text(format_latex(self.rows, for_paper, self.method), encoding="utf-8")
        write_csv(out / "compare.csv", self.rows, self.columns)
        write_csv(out / "differences.csv", self.differences, _DIFFERENCE_COLUMNS)
        self._plot(out / "compare.png")

    def _plot(self, path: Path) -> None:
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        axes = figure.subplots()
        points = [row for row in self.rows if "AP" in row and "latency ms" in row]
        markers = [
            axes.errorbar(row["latency ms"], row["AP"], row.get("SD of AP"), fmt="o", ms=8).lines[0] for row in points
        ]
        names = [row["config"].replace("$", r"\$") for row in points]
        figure.legend(markers, names, fontsize=8, loc="outside right upper")  # inside, its markers pass for results
        axes.update_datalim([(0, 0)])  # the margin is then a share of the whole axis, however close the points lie
        axes.set(xlabel="Latency from pixels to boxes (ms)", ylabel="COCO AP (%)", xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
        figure.savefig(path, dpi=110)
