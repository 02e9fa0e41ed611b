"""deepface's models of race, gender and age, batched, on its ONNX engine."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np

from curation.arrays import FACE_SIZE, Floats, Pixels
from curation.config.attributes import AGE_BANDS, BAND_STARTS, GENDERS
from curation.errors import CurationError, InputError
from curation.files.hashing import fingerprint, sha256
from curation.models.formats import gist
from curation.progress import log

MODELS = {"ethnicity": "race", "gender": "gender", "age": "age"}
"""What deepface calls each attribute."""
YEARS = 101
INPUT_SIZE = (224, 224)
BATCH_SIZES = {"cpu": 8, "cuda": 64}
WITHOUT = "To go without it, pass --labeller none, or the path of a probe from `curate probe`."


class DeepfaceModel:
    """A `Labeller` that reads faces."""

    name = "deepface"
    reads: Literal["faces"] = "faces"

    def __init__(self, attribute: str, device: str) -> None:
        from curation.models.backends.choice import embedding_device

        active = embedding_device("onnx", device)
        weights, url = weights_of(attribute)
        self._title = f"deepface's {MODELS[attribute]} model"
        with _contained(DEEPFACE_BACKEND_ENGINE="onnx"):
            from deepface.commons.onnx_utils import run_session
            from deepface.modules.preprocessing import resize_image

        module = _module(attribute)
        session = _load(self._title, weights, module.WEIGHTS_URL, active)
        self._predict, self._resize = partial(run_session, session), resize_image
        # Gender has an output for woman and one for man. Age has one for each year.
        own = {"gender": GENDERS, "age": AGE_BANDS}
        self.classes: tuple[str, ...] = own.get(attribute) or tuple(module.labels)
        self._outputs = YEARS if attribute == "age" else len(self.classes)
        self._firsts = BAND_STARTS if attribute == "age" else tuple(range(self._outputs))
        self.fingerprint = fingerprint(self.name, sha256(weights))
        self._batch_size = 1 if session.get_inputs()[0].shape[0] == 1 else BATCH_SIZES[active]
        try:
            self.probabilities(np.zeros((1, FACE_SIZE, FACE_SIZE, 3), np.uint8))
        except Exception as error:
            raise InputError(
                f"{weights} is not {self._title}. Replace it with {url}. {WITHOUT}"
            ) from error

    def probabilities(self, batch: Pixels) -> Floats:
        result = np.empty((len(batch), self._outputs), np.float32)
        for start in range(0, len(batch), self._batch_size):
            faces = batch[start : start + self._batch_size]
            # The model expects BGR from 0 to 1.
            inputs = [self._resize(face[..., ::-1] / np.float32(255), INPUT_SIZE) for face in faces]
            rows = self._predict(np.concatenate(inputs))
            result[start : start + len(faces)] = rows.reshape(len(faces), self._outputs)
        if not np.isfinite(result).all():
            raise CurationError(f"{self._title} gave NaN. {WITHOUT}")
        return np.add.reduceat(result, self._firsts, axis=1)


def _module(attribute: str) -> Any:
    with _contained(DEEPFACE_BACKEND_ENGINE="onnx"):
        return import_module(f"deepface.models.demography.onnx.{MODELS[attribute].title()}")


def weights_of(attribute: str) -> tuple[Path, str]:
    """Where deepface keeps the weights, and where it gets them."""
    with _contained(DEEPFACE_BACKEND_ENGINE="onnx"):
        from deepface.commons.folder_utils import get_deepface_home

    url = _module(attribute).WEIGHTS_URL[0]
    return Path(get_deepface_home(), ".deepface", "weights", url.rpartition("/")[2]), url


def _load(title: str, weights: Path, urls: list[str], device: str) -> Any:
    """The session is our own, since deepface's ignores the cores that the process may use."""
    from deepface.commons.weight_utils import download_weights_if_necessary
    from huggingface_hub import is_offline_mode

    from curation.models.backends.onnx_backend import open_session
    from curation.models.devices import cores

    supply = f"Save {urls[0]} as {weights} (DEEPFACE_HOME moves that folder). {WITHOUT}"
    if not weights.is_file():
        if is_offline_mode():
            raise InputError(f"{title} is missing and HF_HUB_OFFLINE is set. {supply}")
        log.info(f"Downloading {title} (over 500 MB)")
        try:
            weights.parent.mkdir(parents=True, exist_ok=True)
            with redirect_stdout(io.StringIO()):  # Its progress bar is on standard error.
                download_weights_if_necessary(weights.name, urls)
        except (ValueError, OSError) as error:
            raise InputError(f"{title} cannot be downloaded. {supply}") from error
    try:
        return open_session(weights, 0 if device == "cuda" else None, threads=cores())
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise InputError(f"{title} is cut off or damaged ({gist(error)}). {supply}") from error


@contextmanager
def _contained(**variables: str) -> Iterator[None]:
    """deepface prints, is configured by the environment and may silence every warning."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        sink = io.StringIO()
        with warnings.catch_warnings(), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
