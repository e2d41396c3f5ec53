"""AP, count and time with and without `zoom="auto"`, on validation images at one, two and three times their size.

python benchmarks/zoom.py MODEL DATA [VIDEO...]
"""

import statistics
import sys
import time
from dataclasses import replace

import cv2

from mmdet_uav.datasets.read import read_data
from mmdet_uav.datasets.records import class_mapping
from mmdet_uav.evaluation.protocols import score
from mmdet_uav.inference.detector import Detector
from mmdet_uav.inference.zoom import format_zooms
from mmdet_uav.media.images import read_image


def measure(model, images, factor, zoom):
    scoring, counting = (Detector(model, zoom=zoom, for_scoring=for_scoring) for for_scoring in (True, False))
    detections, count, seconds = [], 0, []
    for image in images:
        pixels = cv2.resize(read_image(image.path), None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        started = time.perf_counter()
        found = counting(pixels)
        seconds.append(time.perf_counter() - started)
        count += len(found)
        scoring.zoom = found.zoom
        scored = scoring(pixels)
        detections.append(replace(scored, boxes=scored.boxes / factor))
    ap = score(images, detections, counting.class_names).figures["AP"]
    return f"{ap:.1f} AP, {count} vehicles, {1000 * statistics.mean(seconds):.0f} ms"


def time_video(model, video):
    """Frame by frame in turns, since a machine's speed drifts by more than the search costs."""
    streams = [Detector(model, zoom=zoom).video(video) for zoom in (1, "auto")]
    seconds, zooms = [0.0, 0.0], []
    while True:
        for side, stream in enumerate(streams):
            started = time.perf_counter()
            result = next(stream, None)
            seconds[side] += time.perf_counter() - started
        if result is None:
            return f"auto takes {seconds[1] / seconds[0]:.3f} times as long as zoom 1, at {format_zooms(zooms)}"
        zooms.append(result[1].zoom)


if __name__ == "__main__":
    model, data = sys.argv[1], read_data(sys.argv[2])
    mapping = class_mapping(data.classes, Detector(model).class_names)
    images = [image.relabel(mapping) for image in data.splits["val"]]
    for factor in (1, 2, 3):
        print(
            f"{factor}×: zoom 1: {measure(model, images, factor, 1)}; auto: {measure(model, images, factor, 'auto')}",
            flush=True,
        )
    for video in sys.argv[3:]:
        print(f"{video}: {time_video(model, video)}")
