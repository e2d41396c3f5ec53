"""Frames of a video, and reading ahead of the network."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from mmdet_uav.errors import UserError
from mmdet_uav.images import MAX_PIXELS, UnreadableImage

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".mts", ".ts", ".wmv")
FRAMES_AHEAD = 3

Item = TypeVar("Item")


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, made a few at a time in another thread."""
    end: Any = object()
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, end) for _ in range(FRAMES_AHEAD))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, items, end))
            yield item


class Video:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise UnreadableImage(path, "there is no such file")
        self._capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UnreadableImage(path, "it is not a video, or it is damaged")
        if self._capture.get(cv2.CAP_PROP_FRAME_WIDTH) * self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise UnreadableImage(path, f"its frames are over the limit of {MAX_PIXELS // 10**6} megapixels")
        self.frames_per_second = self._capture.get(cv2.CAP_PROP_FPS) or 25.0
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # as its header says

    def frames(self) -> Iterator[np.ndarray]:
        """Raises after the last readable frame if the video ends early."""
        count = 0
        while (frame := self._capture.read()[1]) is not None:
            count += 1
            yield frame
        self._capture.release()
        if count < max(0.9 * self.length, 1):  # some containers only estimate their length
            raise UnreadableImage(self.path, f"it ends after {count} of {self.length} frames")


def video_writer(path: Path, frames_per_second: float, frame: np.ndarray) -> Any:
    """MPEG-4 part 2, the codec that OpenCV's wheels can write."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), frames_per_second, frame.shape[1::-1])
    if not writer.isOpened():
        raise UserError(f"{path} cannot be written as a video.")
    return writer
