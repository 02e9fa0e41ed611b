"""How one dataset's bytes become 112x112 crops."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.files.hashing import fingerprint
from curation.images import template
from curation.images.decode import decode
from curation.images.measures import MEASURES, measure

__all__ = ["MEASURES", "Face", "Failure", "Preparation"]

VERSION = 3
"""Raise it with any change to the crops or the measures, so that stored ones are not reused."""

Failure = Literal["unreadable", "no_face"]


class Face(NamedTuple):
    pixels: Pixels
    unchanged: bool
    """The original bytes are exactly this crop for any trainer."""
    measures: Floats


class Preparation(BaseModel):
    """What `survey.plan_preparation` decided for a dataset."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    align: Literal["always", "other_sizes", "never"] = "never"
    """other_sizes takes 112x112 and 96x112 images as aligned, and aligns the rest."""
    swap_colours: bool = False
    detector: str = ""
    detector_sha256: str = ""

    @property
    def fingerprint(self) -> str:
        return fingerprint(VERSION, self.align, self.swap_colours, self.detector_sha256)

    def prepare(self, data: bytes | None) -> Face | Failure:
        """One file's crop and quality measures. Thread-safe."""
        decoded = decode(data)
        if decoded is None:
            return "unreadable"
        pixels = decoded.pixels
        if self.swap_colours:
            pixels = np.ascontiguousarray(pixels[..., ::-1])
        cropped = self.crop(pixels)
        if cropped is None:
            return "no_face"
        crop, source_size = cropped
        return Face(crop, decoded.plain and crop is decoded.pixels, measure(crop, source_size))

    def crop(self, pixels: Pixels) -> tuple[Pixels, float] | None:
        """The crop, and how many pixels of the original its side spans. None without a face."""
        shape = pixels.shape[:2]
        if self.align == "never" or (self.align == "other_sizes" and shape in template.CROP_SHAPES):
            return template.letterbox(pixels), max(shape)

        from curation.images.detect import shared_detector

        landmarks = shared_detector(self.detector, self.detector_sha256).landmarks(pixels)
        if landmarks is None:
            return None
        matrix = template.fit(landmarks)
        return template.warp(pixels, matrix), FACE_SIZE / template.scale_of(matrix)
