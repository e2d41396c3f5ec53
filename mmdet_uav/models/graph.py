"""A detector as one function from bytes to candidate boxes: what PyTorch runs and what every export holds."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.backbones import MobileNetV2, ResNet
from mmdet.models.dense_heads import FCOSHead, RetinaHead, RTMDetSepBNHead, SSDHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.structures import DetDataSample
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmdet_uav.models.batched_head import BatchedRTMDetHead, SoftLabelFCOSHead
from mmdet_uav.models.fold import fold_model
from mmdet_uav.models.optimization import remove_optimizations
from mmdet_uav.models.ssdlite import SSDLiteHead
from mmdet_uav.models.tiny_boxes import TinyBoxFCOSHead

Maps = Sequence[Tensor]  # for each level, (images, channels, rows, columns)

_PLAIN_STEM_BACKBONES = (ResNet, MobileNetV2)  # their first conv alone reads the pixels


def _flatten_maps(maps: Maps, width: int) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).reshape(len(level), -1, width) for level in maps], dim=1)


def _grid(level: Tensor, stride: Sequence[float]) -> Tensor:
    """(rows, columns, 4): each cell's corner as x, y, x, y."""
    rows, columns = (torch.arange(size, dtype=torch.float32, device=level.device) for size in level.shape[2:])
    along_x, along_y = level.new_tensor([[stride[0], 0, stride[0], 0], [0, stride[1], 0, stride[1]]])
    return columns[None, :, None] * along_x + rows[:, None, None] * along_y


def _boxes_around_points(head: Any, distances: Maps) -> Tensor:
    generator = head.prior_generator
    points = [
        _grid(level, stride).reshape(1, -1, 4) + generator.offset * stride[0]
        for level, stride in zip(distances, generator.strides, strict=True)
    ]
    return torch.cat(points, dim=1) + _flatten_maps(distances, 4) * distances[0].new_tensor([-1, -1, 1, 1])


def _boxes_from_anchors(head: Any, deltas: Maps) -> Tensor:
    generator, coder = head.prior_generator, head.bbox_coder
    levels = zip(deltas, generator.strides, generator.base_anchors, strict=True)
    anchors = torch.cat(
        [
            (_grid(level, stride)[:, :, None] + base.to(level.device)).reshape(1, -1, 4)
            for level, stride, base in levels
        ],
        dim=1,
    )
    # The coder's own decoding reads the number of boxes as a constant, which would fix an export's frame size.
    change = _flatten_maps(deltas, 4) * anchors.new_tensor(coder.stds) + anchors.new_tensor(coder.means)
    sides = anchors[..., 2:] - anchors[..., :2]
    centres = anchors[..., :2] + sides * (0.5 + change[..., :2])
    most = float(np.log(1000 / 16))
    halves = sides * change[..., 2:].clamp(-most, most).exp() / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


def is_hard_nms(nms: Mapping[str, Any]) -> bool:
    return nms.get("type", "nms") == "nms"


def box_decoder(detector: Any) -> Callable[[Any, Maps], Tensor] | None:
    """Exact types only: a subclass may predict in another way."""
    head = getattr(detector, "bbox_head", None)
    if head is None or getattr(getattr(head, "loss_cls", None), "custom_cls_channels", False):
        return None
    test_cfg = getattr(head, "test_cfg", None) or {}
    if not is_hard_nms(test_cfg.get("nms", {})) or test_cfg.get("min_bbox_size", 0) > 0:
        return None
    if type(head) in (RTMDetSepBNHead, BatchedRTMDetHead):
        return None if head.with_objectness else _boxes_around_points
    if type(head) in (FCOSHead, TinyBoxFCOSHead, SoftLabelFCOSHead):
        return _boxes_around_points
    if type(head) in (RetinaHead, SSDHead, SSDLiteHead) and type(head.bbox_coder) is DeltaXYWHBBoxCoder:
        return None if head.bbox_coder.add_ctr_clamp else _boxes_from_anchors
    return None


def blank_sample(shape: Sequence[int], padded: Sequence[int]) -> DetDataSample:
    """What a detector's `predict` has to know of an image that was only padded."""
    shapes = dict(img_shape=shape, ori_shape=shape, pad_shape=padded, batch_input_shape=padded, border=(0, 0, 0, 0))
    return DetDataSample(metainfo={"scale_factor": (1.0, 1.0), **{key: tuple(value) for key, value in shapes.items()}})


class Graph(nn.Module):
    """Takes (images, height, width, 3) BGR bytes. Gives boxes (images, n, 4) and scores (images, n, classes).

    It holds a folded copy of the detector. A score at or under the config's `score_thr` is given as 0.
    A dense graph leaves NMS to its caller and can be exported; any other detector predicts in its own way.
    """

    def __init__(self, detector: Any, num_classes: int) -> None:
        super().__init__()
        self.detector: Any = copy.deepcopy(detector)
        remove_optimizations(self.detector)
        fold_model(self.detector)
        if hasattr(self.detector, "roi_head"):
            self.detector.roi_head.mask_head = None  # boxes are all that is asked for
        self.num_classes = num_classes
        self.decode_boxes = box_decoder(self.detector)

        preprocessor = self.detector.data_preprocessor
        self.divisor = preprocessor.pad_size_divisor
        self.pad_value = float(preprocessor.pad_value)
        mean = getattr(preprocessor, "mean", torch.zeros(3)).flatten()
        std = getattr(preprocessor, "std", torch.ones(3)).flatten()
        self.flips_channels = preprocessor._channel_conversion
        if self.flips_channels and self.is_dense and isinstance(self.detector.backbone, _PLAIN_STEM_BACKBONES):
            # The first conv takes BGR, which spares a pass over the pixels.
            stem = next(module for module in self.detector.backbone.modules() if isinstance(module, nn.Conv2d))
            stem.weight.data = stem.weight.data.flip(1)
            mean, std, self.flips_channels = mean.flip(0), std.flip(0), False
        # As one op. Of a subtraction and a product, ONNX Runtime makes loops over three values, ten times as slow.
        self.normalise = nn.BatchNorm2d(3, eps=1e-12).requires_grad_(False)
        self.normalise.running_mean, self.normalise.running_var = mean.expand(3).clone(), std.expand(3).square()
        self.eval()

    @property
    def is_dense(self) -> bool:
        return self.decode_boxes is not None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        height, width = image.shape[1:3]
        if self.flips_channels:
            image = image.flip(3)
        inputs = self.normalise(image.permute(0, 3, 1, 2).float())
        if self.divisor > 1:
            right, bottom = (
                (side + self.divisor - 1) // self.divisor * self.divisor - side for side in (width, height)
            )
            inputs = F.pad(inputs, (0, right, 0, bottom), value=self.pad_value)
        if self.decode_boxes is None:
            return self._predict(inputs, (height, width))

        head = self.detector.bbox_head
        logits, boxes, *centreness = head(self.detector.extract_feat(inputs))
        flat_logits = _flatten_maps(logits, head.cls_out_channels)
        scores = flat_logits.sigmoid() if head.use_sigmoid_cls else flat_logits.softmax(-1)[..., :-1]
        scores = scores * (scores > head.test_cfg.get("score_thr", 0))
        if centreness:
            scores = scores * _flatten_maps(centreness[0], 1).sigmoid()
        return self.decode_boxes(head, boxes), scores

    def _predict(self, inputs: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Images with fewer detections than others are filled up with scores of 0."""
        samples = self.detector.predict(inputs, [blank_sample(shape, inputs.shape[2:]) for _ in inputs])
        found = [sample.pred_instances for sample in samples]
        boxes = [each.bboxes.float() for each in found]
        scores = [F.one_hot(each.labels.long(), self.num_classes) * each.scores[:, None].float() for each in found]
        return pad_sequence(boxes, batch_first=True), pad_sequence(scores, batch_first=True)
