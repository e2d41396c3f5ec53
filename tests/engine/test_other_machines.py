"""Paths that only a GPU, a cluster or another system takes, as far as a CPU can follow them."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, cli, run, tiny_config, train_tiny, weights_of, write
from mmdet.registry import MODELS

from mmdet_uav import Detector, UserError
from mmdet_uav.datasets.synthetic import draw_scene
from mmdet_uav.engine.configs import load_config
from mmdet_uav.engine.fit_hardware import fit_batch_to_gpus, fit_norms_to_gpus
from mmdet_uav.engine.processes import loader_workers, run_device
from mmdet_uav.models.devices import choose_device, choose_precision
from mmdet_uav.models.graph import Graph
from mmdet_uav.models.optimization import optimize_for_device
from mmdet_uav.workflows.predict import predict

GPU = torch.device("cuda")


@pytest.fixture
def fake_gpu(monkeypatch):
    card = SimpleNamespace(name="NVIDIA A10", major=8, total_memory=24 * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    return card


def test_mim_trains_in_a_process_that_may_start_cuda(scenes, tiny_config_file, tmp_path):
    """With the GPUs left visible. A fork of a process that has probed CUDA can no longer start it."""
    hook = """
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

@HOOKS.register_module()
class Probe(Hook):
    def before_train_iter(self, runner, **_):
        print("bad fork:", torch.cuda._is_in_bad_fork())
"""
    write(tmp_path / "probe.py", hook)
    write(tmp_path / "probed.py", f"_base_ = {str(tiny_config_file)!r}\ncustom_hooks = [dict(type='Probe')]")
    arguments = "probed.py", "--data", scenes, "--iters", 1, "--import", "probe"
    assert "bad fork: False" in run("mim", "train", "mmdet_uav", *arguments, cwd=tmp_path)


@pytest.mark.parametrize(
    ("name", "major", "precision"),
    [
        ("NVIDIA GeForce RTX 4090", 8, torch.bfloat16),
        ("Tesla T4", 7, torch.float16),
        ("NVIDIA GeForce GTX 1660 Ti", 7, torch.float32),
        ("Quadro T1000", 7, torch.float32),
        ("NVIDIA GeForce GTX 1080", 6, torch.float32),
    ],
)
def test_the_precision_follows_the_card(fake_gpu, name, major, precision):
    fake_gpu.name, fake_gpu.major = name, major
    assert choose_precision(GPU) == precision


def test_an_apple_gpu_is_chosen_in_fp32_but_not_for_several_processes(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [run_device(cfg).type for cfg in ({}, {"device": "cpu"}, {"launcher": "pytorch"})] == ["mps", "cpu", "cpu"]
    assert choose_precision(torch.device("mps")) == torch.float32


@pytest.mark.parametrize(
    ("variables", "workers"),
    [
        ({}, 8),
        ({"LOCAL_WORLD_SIZE": "8"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "16(x2)"}, 2),
        ({"SLURM_CPUS_PER_TASK": "5"}, 4),
    ],
)
def test_loader_workers_share_the_machines_cores(monkeypatch, variables, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(32), raising=False)
    monkeypatch.setattr(os, "environ", variables)
    assert loader_workers(GPU) == workers


@pytest.mark.parametrize(
    ("name", "gpus", "gigabytes", "each", "in_all", "rate"),
    [
        ("feaf_lite", 1, 24, 48, 48, 0.012),
        ("feaf_lite", 1, 4, 24, 24, 0.006 * 2**0.5),
        ("feaf_lite", 3, 24, 24, 72, 0.006 * 6**0.5),
        ("feaf_detnet49_tiles", 8, 24, 12, 96, 0.0015 * 8**0.5),
    ],
)
def test_our_recipes_fill_the_gpus_once(fake_gpu, name, gpus, gigabytes, each, in_all, rate):
    fake_gpu.total_memory = gigabytes * 2**30
    cfg = load_config(name)
    [note] = fit_batch_to_gpus(cfg, GPU, gpus, {})
    assert f"{in_all} crops a step, {each} on each" in note
    assert (
        fit_batch_to_gpus(cfg, GPU, gpus, {}) == fit_norms_to_gpus(cfg, GPU, gpus) == []
    )  # as when the run's config.py is resumed
    assert (cfg.train_dataloader.batch_size, cfg.train_cfg.images_per_step) == (each, in_all)
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(rate)


@pytest.mark.parametrize(("gpus", "sync_bn"), [(1, None), (4, None), (8, "torch")])
def test_the_papers_numbers_stay_and_bn_is_shared_where_a_gpu_has_few_images(fake_gpu, gpus, sync_bn):
    cfg = load_config("feaf_detnet49_uavdt")
    fit_batch_to_gpus(cfg, GPU, gpus, {}), fit_norms_to_gpus(cfg, GPU, gpus)
    assert cfg.pop("sync_bn", None) == sync_bn
    assert cfg.to_dict() == load_config("feaf_detnet49_uavdt").to_dict()


def test_a_batch_size_that_the_user_set_stays(fake_gpu):
    by_file, by_flag = load_config("feaf_lite"), load_config("feaf_lite")
    by_file.train_dataloader.batch_size = 32
    assert (
        fit_batch_to_gpus(by_file, GPU, 1, {})
        == fit_batch_to_gpus(by_flag, GPU, 1, {"train_dataloader.batch_size": 12})
        == []
    )
    assert [cfg.train_dataloader.batch_size for cfg in (by_file, by_flag)] == [32, 12]


@pytest.mark.parametrize(("overflows", "last_precision"), [([1], torch.float16), ([1, 2, 3], torch.float32)])
def test_a_step_that_overflows_in_fp16_is_taken_again_in_fp32(scenes, capsys, overflows, last_precision):
    precisions = []

    def overflow(runner, batch):
        def spoil(conv, inputs, outputs):
            precisions.append(outputs.dtype)
            return outputs * 1e6 if outputs.dtype == torch.float16 and runner.iter in overflows else outputs

        if runner.iter == 0:  # a CPU computes in fp16 too, but has no loss scaling
            runner.precision = torch.float16
            optimize_for_device(runner.detector, runner.device, torch.float16)
            runner.detector.neck.fpn_convs[0].conv.register_forward_hook(spoil)

    cfg = tiny_config(crop=32, batch=2)
    cfg.device, cfg.val_dataloader, cfg.val_cfg, cfg.val_evaluator = "cpu", None, None, None
    weights = weights_of(train_tiny(scenes, overflow, cfg=cfg, iters=5))
    assert all(value.isfinite().all() for value in weights.values())
    assert (len(precisions), precisions[-1]) == (5 + len(overflows), last_precision)
    assert "Step 2 overflowed in fp16" in capsys.readouterr().out


def test_a_frame_that_overflows_in_fp16_is_run_again_in_fp32(trained, frame_path):
    exact, half = (
        Detector(trained, device="cpu", precision=each, zoom=1, for_scoring=True) for each in ("fp32", "fp16")
    )
    half.runtime.graph.detector.backbone.conv1.register_forward_hook(
        lambda module, inputs, outputs: outputs * torch.nan if outputs.dtype == torch.float16 else outputs
    )
    np.testing.assert_array_equal(half(frame_path).boxes, exact(frame_path).boxes)


def test_running_out_of_gpu_memory_names_the_way_out(scenes):
    def exhaust(runner, batch):
        raise torch.cuda.OutOfMemoryError

    with pytest.raises(
        UserError, match=r"images_per_step=4 train_dataloader\.batch_size=2 optim_wrapper\.optimizer\.lr=0\.006"
    ):
        train_tiny(scenes, exhaust)


def test_the_graph_keeps_every_tensor_on_its_device():
    graph = Graph(MODELS.build(tiny_config().model), 4).to("meta")
    boxes, scores = graph(torch.empty(3, 40, 64, 3, dtype=torch.uint8, device="meta"))
    assert boxes.shape == scores.shape == (3, 6 * 8 + 3 * 4, 4)


def test_a_gpu_gets_lists_folders_and_tiles_in_batches_with_the_same_boxes(trained, tmp_path):
    sizes = [(320, 192), (320, 192), (200, 192), (320, 192), (1024, 256)]
    frames = [draw_scene(np.random.default_rng(seed), size)[0] for seed, size in enumerate(sizes)]
    detector = Detector(trained, device="cpu", precision="fp32", tile=512, zoom=1)
    one_by_one, batches = detector(frames), []
    detector.runtime.batch_pixels = 400_000
    detector.runtime.graph.register_forward_pre_hook(lambda graph, inputs: batches.append(len(inputs[0])))
    for alone, together in zip(one_by_one, detector(frames), strict=True):
        np.testing.assert_allclose(together.boxes, alone.boxes, atol=0.01)
    assert batches == [3, 1, 3]

    batches.clear()
    for number in range(7):
        write(tmp_path / f"in/{number}.png", size=(320, 192))
    assert predict(detector, Path("in"), Path("out")).frames == 7 and batches == [6, 1]


def test_workers_that_are_spawned_as_on_windows_give_the_same_weights(scenes, tiny_config_file, tmp_path):
    options = "train_dataloader.num_workers=1", "env_cfg.mp_cfg.mp_start_method=spawn", "device=cpu"
    arguments = "--data", scenes, "--iters", 3, "--work-dir", "spawned", "--cfg-options", *options
    run("mmdet-uav", "train", tiny_config_file, *arguments, cwd=tmp_path)
    assert_same_weights("spawned/model.pth", train_tiny(scenes, iters=3, options={"device": "cpu"}))


def test_a_run_whose_config_has_windows_line_ends_resumes(scenes):
    train_tiny(scenes, iters=1)
    config = Path("run/config.py")
    config.write_bytes(config.read_bytes().replace(b"\n", b"\r\n"))
    assert train_tiny(scenes, iters=2, resume=True).with_name("iter_2.pth").exists()


def test_convert_copies_where_links_need_a_privilege(scenes, frame_path, capsys, monkeypatch):
    def refuse(*arguments):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)
    assert cli(capsys, "convert", scenes, "coco")[0] == 0
    assert Path("coco/test/img000001.jpg").read_bytes() == frame_path.read_bytes()


@pytest.mark.skipif(choose_device().type != "cpu", reason="there is a GPU")
def test_gpu_check_fails_without_a_gpu(monkeypatch):
    import gpu_check

    with pytest.raises(SystemExit, match="finds no GPU"):
        gpu_check.main()
