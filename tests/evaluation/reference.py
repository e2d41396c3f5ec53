"""The protocols again, as pycocotools and as plain loops."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def pycocotools_figures(truth, results):
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets = [500]
    evaluation.evaluate()
    evaluation.accumulate()
    table = evaluation.eval["precision"][..., 0]
    parts = dict(
        AP=table[..., 0],
        AP50=table[0, ..., 0],
        AP75=table[5, ..., 0],
        APs=table[..., 1],
        APm=table[..., 2],
        APl=table[..., 3],
    )
    return {name: 100 * part[part > -1].mean() if (part > -1).any() else None for name, part in parts.items()}


def coco(images, detections, class_count):
    annotations, results = [], []
    for number, (image, found) in enumerate(zip(images, detections, strict=True)):
        for box, label, crowd in zip(
            image.boxes.tolist(), image.labels.tolist(), image.is_ignored.tolist(), strict=True
        ):
            for each in range(class_count) if label < 0 else [label]:
                area = xywh(box)[2] * xywh(box)[3]
                annotations.append(
                    dict(
                        id=len(annotations) + 1,
                        image_id=number,
                        category_id=each,
                        bbox=xywh(box),
                        area=area,
                        iscrowd=crowd,
                    )
                )
        for box, score, label in zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True):
            results.append(dict(image_id=number, category_id=label, bbox=xywh(box), score=score))
    truth = COCO()
    truth.dataset = dict(
        info={},
        annotations=annotations,
        images=[{"id": i} for i in range(len(images))],
        categories=[{"id": i} for i in range(class_count)],
    )
    truth.createIndex()
    return pycocotools_figures(truth, results)


def iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def voc_ap(frames, threshold):
    """`frames` holds each image's label boxes and its (score, box) detections."""
    outcomes = []
    for labels, detections in frames:
        free = list(labels)
        for score, box in sorted(detections, key=lambda detection: -detection[0]):
            best, best_iou = None, threshold
            for index, label in enumerate(free):
                if iou(box, label) >= best_iou:
                    best, best_iou = index, iou(box, label)
            outcomes.append((score, best is not None))
            if best is not None:
                del free[best]
    hits = [hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])]
    precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return (
        100
        * sum(precisions[at:].max() for at, hit in enumerate(hits) if hit)
        / sum(len(labels) for labels, _ in frames)
    )


def uavdt(images, detections):
    frames = []
    for image, found in zip(images, detections, strict=True):
        regions = image.boxes[image.is_ignored].tolist()
        kept = [
            (score, box)
            for score, box in zip(found.scores.tolist(), found.boxes.tolist(), strict=True)
            if not any(box[0] > r[0] and box[1] > r[1] and box[2] < r[2] and box[3] < r[3] for r in regions)
        ]
        frames.append((image.object_boxes.tolist(), kept))
    return voc_ap(frames, 0.7)


def visdrone(images, detections):
    """For boxes in whole pixels from 0."""
    frames = []
    for image, found in zip(images, detections, strict=True):
        mask = np.zeros((2200, 2200), bool)
        for left, top, right, bottom in image.boxes[image.is_ignored].astype(int):
            mask[top:bottom, left:right] = True

        def stays(box, mask=mask):
            window = mask[int(box[1]) : int(box[3]), int(box[0]) : int(box[2])]
            return not window.size or window.mean() < 0.5

        labels = [row for row in zip(image.object_labels, image.object_boxes.tolist(), strict=True) if stays(row[1])]
        rows = [row for row in zip(found.labels, found.scores, found.boxes.tolist(), strict=True) if stays(row[2])]
        frames.append((labels, rows[:500]))
    by_class = {}
    held = [label for labels, _ in frames for label in {label for label, _ in labels}]
    for wanted in set(held):
        own = [
            ([b for c, b in labels if c == wanted], [(s, b) for c, s, b in rows if c == wanted])
            for labels, rows in frames
        ]
        by_class[wanted] = [voc_ap(own, step / 100) for step in range(50, 100, 5)]
    table = np.array([by_class[label] for label in held])
    return {"AP": table.mean(), "AP50": table[:, 0].mean(), "AP75": table[:, 5].mean()}
