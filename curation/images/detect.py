"""Five landmarks of the most central face, by YuNet."""

import hashlib
import threading
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.errors import InputError
from curation.images import template
from curation.models import hub

MIN_SCORE = 0.6
# YuNet knows faces of about 10 to 300 pixels. The tries suit a portrait, a face that fills the
# frame, and a small face. Each is (longest side, margin as a share of it, most enlargement).
TRIES = ((320, 0.0, 1), (128, 0.25, 1), (960, 0.0, 2))
SMALLEST_SIDE = 96
STRIDE = 32


class Detector:
    """Thread-safe. Get one from `load_detector`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._weights = np.fromfile(path, np.uint8)
        self.sha256 = hashlib.sha256(self._weights.data).hexdigest()
        self._per_thread = threading.local()

    def landmarks(self, pixels: Pixels) -> Floats | None:
        """The most central face's five points, in the template's order. None without a face."""
        longest = max(*pixels.shape[:2], SMALLEST_SIDE)
        middle = np.array(pixels.shape[1::-1]) / 2
        best, best_side, to_beat = None, 0, np.inf
        for most, margin, zoom in TRIES:
            side = min(most, zoom * longest)
            # After a find, only a finer look can show a face that is clearly nearer the middle.
            if side <= best_side or to_beat <= 0:
                continue
            points = self._search(pixels, side, margin)
            if points is not None and (away := np.hypot(*points.mean(axis=0) - middle)) < to_beat:
                best, best_side, to_beat = points, side, away - 2 * np.ptp(points, axis=0).max()
        return None if best is None else self._look_closer(pixels, best, best_side)

    def _look_closer(self, pixels: Pixels, points: Floats, side: int) -> Floats:
        """Find the points again at full size, where shrinking the photo left them coarse."""
        matrix = template.fit(points)
        shrunk = side / max(pixels.shape[:2])
        if shrunk >= 1 or shrunk / template.scale_of(matrix) >= 0.5:
            return points
        matrix[:, 2] += STRIDE / 2
        size = FACE_SIZE + STRIDE
        closer = self._search(template.warp(pixels, matrix, size), size, 0)
        if closer is None:
            return points
        return np.linalg.solve(matrix[:, :2], (closer - matrix[:, 2]).T).T.astype(np.float32)

    def _search(self, pixels: Pixels, side: int, margin: float) -> Floats | None:
        size = np.array(pixels.shape[1::-1])
        small = template.resize(pixels, *np.rint(size * side / size.max()).astype(int).tolist())
        height, width = small.shape[:2]
        edge = round(side * margin)
        canvas = np.zeros(
            (_whole_cells(height + 2 * edge), _whole_cells(width + 2 * edge), 3), "u1"
        )
        canvas[edge : edge + height, edge : edge + width] = cv2.cvtColor(small, cv2.COLOR_RGB2BGR)

        network = self._network()
        network.setInputSize(canvas.shape[1::-1])
        faces = network.detect(canvas)[1]
        if faces is None:
            return None
        centres = faces[:, :2] + faces[:, 2:4] / 2 - edge
        nearest = np.linalg.norm(centres - [width / 2, height / 2], axis=1).argmin()
        points = faces[nearest, 4:14].reshape(5, 2) - edge
        if not np.ptp(points, axis=0).max() >= 1:  # Collapsed or NaN points fit no transform.
            return None
        return ((points + 0.5) * size / [width, height] - 0.5).astype(np.float32)

    def _network(self) -> cv2.FaceDetectorYN:
        if not hasattr(self._per_thread, "network"):
            self._per_thread.network = cv2.FaceDetectorYN.create(
                "onnx", self._weights, np.empty(0, np.uint8), (STRIDE, STRIDE), MIN_SCORE
            )
        return self._per_thread.network


def _whole_cells(length: int) -> int:
    return -(-length // STRIDE) * STRIDE


def load_detector(name_or_path: str) -> Detector:
    """Load `yunet` or a YuNet ONNX file, and prove that it runs."""
    # Callers give each core its own images. OpenCV's threads would only compete with them.
    cv2.setNumThreads(0)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    detector = Detector(hub.fetch(name_or_path, option="--detector"))
    try:
        detector.landmarks(np.zeros((FACE_SIZE, FACE_SIZE, 3), np.uint8))
    except cv2.error as error:
        raise InputError(
            f"--detector {name_or_path} is not a whole YuNet ONNX file. "
            "Pass face_detection_yunet_2023mar.onnx from the OpenCV model zoo."
        ) from error
    return detector


@cache
def shared_detector(name_or_path: str, sha256: str) -> Detector:
    """The process's one copy of a detector that a run chose earlier, maybe on another machine."""
    detector = load_detector(name_or_path)
    if detector.sha256 != sha256:
        raise InputError(
            f"--detector {name_or_path} is not the file that this work began with "
            f"(SHA-256 {sha256}). Put that file back, on every worker."
        )
    return detector
