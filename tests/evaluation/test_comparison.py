import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from mmdet_uav.evaluation.comparison import Comparison, Entry, Run

HOSTILE_NAME = r"=a_b|50% & \input{x} [$1$]"


def entry(name, scores, *, flights=5, images=("a",), is_trained_here=True):
    runs = [
        Run(name, {"AP": ap, "AP car": 2 * ap}, frozenset(images), flights, ap + np.linspace(-3, 3, 100))
        for ap in scores
    ]
    return Entry(name, is_trained_here, runs, {"GFLOPs": 0.486, "latency ms": 5.0})


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (entry("a", [20.0, 20.2, 20.4]), entry("b", [15.0, 15.1, 15.5]), "outside the noise"),
        (entry("a", [18.0, 20.0, 22.0]), entry("b", [17.0, 19.0, 21.0]), "within the noise"),
        (entry("a", [20.0]), entry("b", [15.0]), "outside the flights' noise; one seed"),
        (entry("a", [20.0], is_trained_here=False), entry("b", [15.0], is_trained_here=False), "outside the noise"),
        (entry("a", [20.0], flights=1), entry("b", [15.0], flights=1), "cannot be told: one flight"),
        (entry("a", [20.0]), entry("b", [15.0], images=("b",)), "cannot be told: scored on other images"),
    ],
)
def test_the_verdict_claims_no_more_than_was_measured(first, second, verdict):
    [row] = Comparison.of([second, first], ["car"], "").differences
    assert (row["higher"], row["lower"], row["verdict"]) == ("a", "b", verdict)


def test_each_table_has_the_mean_and_the_spread_and_keeps_a_name_as_text():
    Comparison.of([entry(HOSTILE_NAME, [10.0, 12.0, 14.0])], ["car"], "Data:\n\\end{x}").write(Path())
    [row] = csv.DictReader(Path("compare.csv").read_text("utf-8-sig").splitlines())
    assert [row[key] for key in ("seeds", "AP", "SD of AP", "AP car")] == ["3", "12.0", "2.0", "24.0"]
    assert row["config"] == f"'{HOSTILE_NAME}"
    latex = [" ".join(line.split()) for line in Path("compare.tex").read_text().splitlines()]
    assert latex[0] == r"% Data: \end{x}"
    name = r"=a\_b\textbar{}50\% \& \textbackslash{}input\{x\} {[}\$1\${]}"
    assert rf"{name} & 3 & 12.0 & 2.0 & 24.0 & 0.49 & 5.0 \\" in latex
    assert r"| =a_b\|50% & \\input{x} \[$1$] |" in Path("compare.md").read_text()


def test_the_picture_starts_at_zero_and_has_room_for_points_that_lie_close_together(monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    entries = [entry("a", [20.0]), entry("b", [19.9])]
    entries[1].facts["latency ms"] = 4.9
    Comparison.of(entries, ["car"], "").write(Path())
    [axes] = drawn
    assert (*axes.get_xlim(), *axes.get_ylim()) == pytest.approx((0, 5.25, 0, 21))
