import csv
import json
from pathlib import Path

import pytest
from helpers import cli, write

from mmdet_uav import Detector
from mmdet_uav.engine.configs import SHIPPED_CONFIGS, load_config
from mmdet_uav.media.images import read_image
from mmdet_uav.workflows import compare as comparing
from mmdet_uav.workflows.evaluate import evaluate


def test_feaf_learns_in_a_short_demo(capsys):
    code, out, _ = cli(capsys, "demo", "--out", "demo", "--iters", 40)
    detector = Detector("demo/run")
    assert code == 0 and detector.description.model["backbone"]["type"] == "DetNet49"
    assert detector.description.scores["coco/AP50"] > (10 if "random" in out else 40)
    assert read_image("demo/pictures/img000012.jpg").shape == (288, 480, 3)


@pytest.fixture
def timed_in_process(monkeypatch):
    monkeypatch.setattr(comparing, "time_interleaved", lambda makers, rounds: [make()() for make in makers])


def read_table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.usefixtures("timed_in_process")
def test_compare_shares_the_recipe_survives_a_failure_and_repeats_nothing(scenes, tiny_config_file, capsys):
    write(Path("broken.py"), f"_base_ = {str(tiny_config_file)!r}\nmodel = dict(neck=dict(in_channels=[5, 5]))")
    small = "backbone=dict(depth=18, init_cfg=None), neck=dict(in_channels=[64, 128, 256, 512])"
    write(Path("stock.py"), f"_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'\nmodel = dict({small})")
    command = "compare", tiny_config_file, "broken.py", "stock.py", "--data", scenes, "--iters", 3, "--out", "out"
    write(Path("apart.py"), f"_base_ = {str(tiny_config_file)!r}\noptim_wrapper = dict(optimizer=dict(lr=0.125))")
    command += "--own", "apart.py"
    assert cli(capsys, *command)[0] == 1
    assert load_config("out/apart/config.py").optim_wrapper.optimizer.lr == 0.125
    rows = read_table("out/compare.csv")
    assert [(row["config"], bool(row["failure"]), bool(row["AP"])) for row in rows] == [
        ("tiny", False, True),
        ("broken", True, False),
        ("stock", False, True),
        ("apart", False, True),
    ]
    assert float(rows[2]["GFLOPs"]) > 5 * float(rows[0]["GFLOPs"])
    ours, stock = (load_config(f"out/{name}/config.py") for name in ("tiny", "stock"))
    assert stock.model.type == "RetinaNet"
    assert all(ours[key] == stock[key] for key in ("train_dataloader", "train_cfg", "optim_wrapper", "randomness"))
    assert "| stock " in Path("out/compare.md").read_text() and read_image("out/compare.png").size

    written = Path("out/stock/model.pth").stat().st_mtime_ns
    cli(capsys, *command)
    assert "another config, data or budget" in cli(capsys, *command, "--seed", 1)[1]
    assert Path("out/stock/model.pth").stat().st_mtime_ns == written


@pytest.mark.usefixtures("timed_in_process")
def test_compare_takes_a_recipe_that_has_no_model(scenes, tiny_config_file, capsys):
    recipe = SHIPPED_CONFIGS / "_base_/crops_recipe.py"
    options = "--recipe", recipe, "--data", scenes, "--iters", 1, "--out", "out"
    assert cli(capsys, "compare", tiny_config_file, *options)[0] == 0
    run = load_config("out/tiny/config.py")
    assert (run.optim_wrapper.optimizer.lr, run.train_dataloader.batch_size) == (2e-4, 6)
    assert run.model.neck == load_config(tiny_config_file).model.neck


@pytest.mark.usefixtures("timed_in_process")
def test_compare_names_the_start_weights_that_an_option_chose(scenes, tiny_config_file, trained, capsys):
    options = "--data", scenes, "--iters", 1, "--out", "out", "--cfg-options", f"load_from={trained}"
    assert cli(capsys, "compare", tiny_config_file, *options)[0] == 0
    assert [row["start"] for row in read_table("out/compare.csv")] == [str(trained)]


@pytest.mark.usefixtures("timed_in_process")
def test_compare_takes_the_mean_over_seeds_and_scores_finished_models(scenes, trained, onnx_file, capsys):
    write(Path("tuned.py"), f"_base_ = {str(trained.with_name('config.py'))!r}\nload_from = {str(trained)!r}")
    options = "--data", scenes, "--iters", 2, "--seeds", "3,4", "--out", "out"
    assert cli(capsys, "compare", "tuned.py", trained, onnx_file, *options)[0] == 0
    tuned, finished, exported = read_table("out/compare.csv")
    runs = [evaluate(f"out/{folder}", scenes) for folder in ("tuned", "tuned-seed4")]
    first, second = (run.figures["AP"] for run in runs)
    assert first != second and load_config("out/tuned-seed4/config.py").randomness.seed == 4
    expected = [2, (first + second) / 2, abs(first - second) / 2**0.5, sum(run.by_class["car"] for run in runs) / 2]
    assert [float(tuned[key]) for key in ("seeds", "AP", "SD of AP", "AP car")] == pytest.approx(expected, abs=0.01)
    for row, model in ((finished, trained), (exported, onnx_file)):
        assert (row["seeds"], float(row["AP"])) == ("", pytest.approx(evaluate(model, scenes).figures["AP"]))
    assert [row["verdict"] for row in read_table("out/differences.csv")] == ["cannot be told: one flight"] * 3


def test_benchmark_reports_cost_and_stages_beside_the_stock_path(trained, frame_path, capsys):
    stock, ours = json.loads(cli(capsys, "benchmark", trained, "--image", frame_path, "--rounds", 1, "--json")[1])[
        "rows"
    ]
    assert (stock["path"], ours["path"]) == ("stock", "ours")
    assert ours["speed_up"] == pytest.approx(stock["total"] / ours["total"])
    assert {"resize", "network", "nms"} < ours.keys()
    assert ours["flops"] == stock["flops"] > 2 * 160 * 96 * 16 * 27  # the stem alone
