"""Crops as files."""

import cv2

from curation.arrays import Pixels


def png(pixels: Pixels) -> bytes:
    """Lossless, so that a trainer gets exactly the pixels that were curated."""
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def suffix_of(data: bytes) -> str:
    """Of a crop that `png` made or that was left as it was."""
    return "png" if data.startswith(b"\x89PNG") else "jpg"
