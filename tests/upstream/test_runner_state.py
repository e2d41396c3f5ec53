"""Each private name that we set still has its effect in MMEngine."""

import warnings

import mmengine
import pytest
import torch
from mmengine.model import BaseDataPreprocessor
from mmengine.runner import IterBasedTrainLoop, Runner

from mmdet_uav.upstream import runner_state


def test_the_runner_reports_what_we_set(tmp_path):
    runner = Runner(torch.nn.Linear(1, 1), str(tmp_path), load_from="absent.pth", log_level="ERROR")
    started = runner.timestamp
    runner_state.set_seed(runner, 7)
    runner_state.extend_timestamp(runner, "_2")
    assert (runner.seed, runner.timestamp) == (7, f"{started}_2")

    calls = []
    runner.resume, runner.load_checkpoint = (lambda path: calls.append("resume")), (lambda path: calls.append("load"))
    assert runner_state.requested_resume(runner) is False
    runner_state.request_resume(runner, True)
    runner.load_or_resume()
    assert calls == ["resume"]

    fresh = Runner(torch.nn.Linear(1, 1), str(tmp_path), load_from="absent.pth", log_level="ERROR")
    assert [runner_state.mark_weights_loaded(fresh), runner_state.mark_weights_loaded(fresh)] == [False, True]
    fresh.load_or_resume()  # it would fail to open the file

    loop = IterBasedTrainLoop(runner, torch.utils.data.DataLoader([0]), max_iters=9)
    runner_state.set_position(loop, 5, 2)
    runner_state.set_max_epochs(loop, 3)
    assert (loop.iter, loop.epoch, loop.max_epochs) == (5, 2, 3)


@pytest.mark.parametrize(("steps", "warns"), [(-1, True), (4, False)])
def test_a_scheduler_reads_the_optimisers_step_count(steps, warns):
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1)
    scheduler = mmengine.optim.ConstantLR(optimizer, by_epoch=False, end=9)
    runner_state.set_optimizer_steps(optimizer, steps)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scheduler.step()
    assert any("before `optimizer.step()`" in str(each.message) for each in caught) == warns


def test_a_preprocessor_sends_tensors_without_waiting_once_it_is_told(monkeypatch):
    requests = []
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device, non_blocking: requests.append(non_blocking))
    preprocessor = BaseDataPreprocessor()
    preprocessor.cast_data(torch.zeros(1))
    runner_state.send_batches_without_waiting(preprocessor)
    preprocessor.cast_data(torch.zeros(1))
    assert requests == [False, True]
