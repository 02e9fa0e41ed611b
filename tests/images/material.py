"""Files, faces and planted faults for the tests of images, labels and occlusion."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image

from curation.images.survey import plan_preparation


def saved(image, form="PNG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, form, **options)
    return buffer.getvalue()


def plan(files, detector, align="auto", colours="auto", check_colours=True):
    choices = {"align": align, "colours": colours, "check_colours": check_colours}
    return plan_preparation("the set", list(files), detector=str(detector), **choices)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".png", ".pgm"))


@cache
def faces_in(folder, detector, step=1):
    """The faces that are found in every `step`th file of a folder, by path."""
    files = {path: path.read_bytes() for path in files_in(folder)[::step]}
    preparation = plan(list(files.values())[:60], detector)
    faces = {path: preparation.prepare(data) for path, data in files.items()}
    return {path: face for path, face in faces.items() if not isinstance(face, str)}


def crops_in(folder, detector, step=1):
    return [face.pixels for face in faces_in(folder, detector, step).values()]


def tinted(grey, skin=(1.0, 0.75, 0.6)):
    return (grey * np.array(skin)).astype(np.uint8)


def exposed(gain, lift=0):
    return lambda crop: (crop * float(gain) + lift).clip(0, 255).astype(np.uint8)


def shrunk(side):
    return lambda crop: cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)


# Each is a way to spoil a crop, with the reason that should be given.
FAULTS = {
    "saved at 32x32": (shrunk(32), "too_small"),
    "enlarged from 16x16": (lambda crop: cv2.resize(shrunk(16)(crop), (112, 112)), "blurred"),
    "Gaussian blur of 3": (lambda crop: cv2.GaussianBlur(crop, (0, 0), 3), "blurred"),
    "Gaussian blur of 8": (lambda crop: cv2.GaussianBlur(crop, (0, 0), 8), "blurred"),
    "shake of 15 pixels": (lambda crop: cv2.blur(crop, (15, 1)), "blurred"),
    "exposure x 0.15": (exposed(0.15), "too_dark"),
    "exposure x 5": (exposed(5), "blown_out"),
    "exposure + 160": (exposed(1, 160), "blown_out"),
    "flat grey": (exposed(0, 128), "blurred"),
}


def embed_with(model, cache_folder):
    """The product's float32 embedder for a model file, as a function of crops."""
    from curation.config.settings import EmbedSettings
    from curation.models.embedder import load_embedder
    from curation.models.opening import open_model
    from curation.models.precision.plan import plan_runtime

    settings = EmbedSettings(model=str(model), precision="fp32", device="cpu", cache=cache_folder)
    opened = open_model(settings)

    def sample(count):
        return np.full((min(count, 2), 112, 112, 3), 128, np.uint8)

    runtime = plan_runtime(opened, settings, sample=sample, sample_id="grey", to_embed=1)
    embedder = load_embedder(opened, runtime, cache_folder)
    return lambda crops: embedder.embed(np.stack(crops))
