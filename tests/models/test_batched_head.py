import pytest
import torch
from helpers import instances, tiny_config
from mmdet.models.dense_heads import RTMDetSepBNHead
from mmdet.registry import MODELS

from mmdet_uav.engine.operations import OperationCounter


def random_batch(seed, counts, side=96):
    """Maps, labels and metas. Boxes overlap, some are under a cell wide, and the first image is padded."""
    generator = torch.Generator().manual_seed(seed)
    shapes = [(len(counts), 4, side // stride, side // stride) for stride in (8, 16)]
    logits = [(torch.randn(shape, generator=generator) - 2).requires_grad_() for shape in shapes]
    distances = [(torch.rand(shape, generator=generator) * 20 + 1).requires_grad_() for shape in shapes]
    truths = []
    for count in counts:
        corners, sides = torch.rand(2, count, 2, generator=generator) * torch.tensor([side - 30, 40])[:, None, None]
        boxes = torch.cat([corners, corners + sides + 2], dim=1)
        truths.append(instances(boxes.tolist(), torch.randint(4, (count,), generator=generator).tolist()))
    sizes = [(side - 32, side - 16), *[(side, side)] * (len(counts) - 1)]
    return logits, distances, truths, [dict(img_shape=size, pad_shape=size) for size in sizes]


@pytest.fixture
def head():
    return MODELS.build(tiny_config().model).bbox_head


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("counts", [(9, 0, 25, 1), (0, 0)])
def test_losses_and_gradients_equal_the_stock_heads(head, seed, counts):
    batch = random_batch(seed, counts)
    results = []
    for losses in (head.loss_by_feat(*batch), RTMDetSepBNHead.loss_by_feat(head, *batch)):
        totals = [sum(value) if isinstance(value, list) else value for value in losses.values()]
        results.append((totals, torch.autograd.grad(sum(totals), [*batch[0], *batch[1]])))
    torch.testing.assert_close(*results)


def test_the_operations_do_not_grow_with_images_or_boxes(head):
    counted = []
    for counts in [(3, 4), (3, 4), (30,) * 12]:
        batch = random_batch(0, counts)
        with OperationCounter() as counter:
            head.loss_by_feat(*batch)
        counted.append((counter.operations, counter.waits))
    assert counted[1] == counted[2] and counted[2][1] == 2


def test_assignment_reads_no_value_and_stays_on_its_device(head):
    """The meta device holds no values, and refuses to mix with the CPU."""
    with torch.device("meta"):
        arguments = [torch.empty(2, 50, 4), torch.empty(2, 50, 4), torch.empty(50, 4), torch.empty(2, 50).bool()]
        arguments += [torch.empty(7, 4), torch.empty(7).long(), torch.empty(7).long()]
    assert [(each.device.type, each.shape) for each in head.assigner.assign_batch(*arguments)] == [
        ("meta", (2, 50))
    ] * 2


def test_a_process_without_boxes_talks_to_the_others_as_often(head, monkeypatch):
    calls = []
    monkeypatch.setattr("mmdet_uav.models.batched_head.reduce_mean", lambda value: calls.append(value.shape) or value)
    head.loss_by_feat(*random_batch(0, (3, 4)))
    head.loss_by_feat(*random_batch(0, (0, 0)))
    assert calls == [()] * 2


def soft_label_fcos_head(**arguments):
    losses = dict(loss_cls=dict(type="QualityFocalLoss"), loss_bbox=dict(type="GIoULoss", loss_weight=2.0))
    shape = dict(num_classes=4, in_channels=32, feat_channels=32, strides=[8, 16])
    return MODELS.build({"type": "SoftLabelFCOSHead", **shape, **losses, **arguments})


@pytest.mark.parametrize("norm_on_bbox", [False, True])
@pytest.mark.parametrize("counts", [(9, 0, 25, 1), (0, 0)])
def test_fcos_scores_learn_as_the_stock_rtmdet_heads_do(counts, norm_on_bbox):
    model = tiny_config().model
    model.bbox_head.anchor_generator.offset = 0.5
    logits, distances, *labels = random_batch(0, counts)
    centreness = [torch.linspace(-2, 4, level[:, 0].numel()).view_as(level[:, :1]).requires_grad_() for level in logits]
    scores = [(level.sigmoid() * factor.sigmoid()).logit() for level, factor in zip(logits, centreness, strict=True)]
    expected = RTMDetSepBNHead.loss_by_feat(MODELS.build(model).bbox_head, scores, distances, *labels)
    outputs = [level / stride if norm_on_bbox else level for level, stride in zip(distances, (8, 16), strict=True)]
    found = soft_label_fcos_head(norm_on_bbox=norm_on_bbox).loss_by_feat(logits, outputs, centreness, *labels)
    results = []
    for totals in (list(found.values()), [sum(levels) for levels in expected.values()]):
        results.append((totals, torch.autograd.grad(sum(totals), [*logits, *distances, *centreness])))
    torch.testing.assert_close(*results)


def test_saturated_fcos_scores_give_a_finite_loss_and_gradient():
    logits, distances, *labels = random_batch(0, (5,))
    centreness = [torch.full_like(level[:, :1], 200) for level in logits]
    extreme = [300 * (level + 2) for level in logits]
    loss = soft_label_fcos_head().loss_by_feat(extreme, distances, centreness, *labels)["loss_cls"]
    assert loss > 100 and all(each.isfinite().all() for each in (loss, *torch.autograd.grad(loss, logits)))


def test_the_soft_label_head_names_the_loss_that_it_needs():
    with pytest.raises(ValueError, match="QualityFocalLoss"):
        soft_label_fcos_head(loss_cls=dict(type="FocalLoss"))
