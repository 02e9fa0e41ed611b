"""Linear classifiers on embeddings, saved as plain JSON."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from curation.arrays import Floats
from curation.errors import InputError, suggest
from curation.files.atomic import replacing
from curation.files.hashing import fingerprint
from curation.progress import log

MAX_FILE_BYTES = 16 << 20


class Probe(BaseModel):
    """A `Labeller` that reads embeddings: softmax(weights @ embedding + bias)."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    attribute: str = "ethnicity"
    classes: tuple[str, ...] = Field(min_length=2)
    bias: list[float]
    weights: list[list[float]]

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        widths = {len(row) for row in self.weights}
        if not len(self.classes) == len(self.bias) == len(self.weights) or len(widths) != 1:
            raise ValueError("its weights do not fit its classes")
        return self

    @property
    def name(self) -> str:
        return f"probe-{self.fingerprint[:8]}"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.classes, self.bias, self.weights)

    @property
    def reads(self) -> Literal["embeddings"]:
        return "embeddings"

    def probabilities(self, batch: Floats) -> Floats:
        weights = np.array(self.weights)
        if batch.shape[1] != weights.shape[1]:
            raise InputError(
                f"The probe takes embeddings of {weights.shape[1]} values, and this run's have "
                f"{batch.shape[1]}. Fit one on this run's model with `curate probe`."
            )
        logits = batch @ weights.T + self.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


class ProbeFile(BaseModel):
    """A probe for each of some attributes, and the embedder that they are tied to."""

    format: Literal["face-curation probe 2"] = "face-curation probe 2"
    embedder: str | None = None
    embedder_fingerprint: str | None = None
    """None if they were fitted on a table that names no model."""
    probes: list[Probe] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        """It is one probe, of ethnicity."""
        if isinstance(data, dict) and data.get("format") == "face-curation probe 1":
            return data | {"format": "face-curation probe 2", "probes": [data]}
        return data

    def save(self, path: Path) -> None:
        with replacing(path, mode=0o666) as scratch:
            scratch.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.model_validate_json(file.read(MAX_FILE_BYTES))
        except OSError as error:
            hint = "" if path.suffix else f" {suggest(path.name, ['deepface', 'none'])}"
            raise InputError(
                f"--labeller {path} is not deepface, none or a readable probe: "
                f"{error.strerror}.{hint}"
            ) from error
        except ValidationError as error:
            raise InputError(
                f"--labeller {path} is not a whole probe file. Make one with `curate probe`."
            ) from error

    @classmethod
    def load(cls, path: Path, model_fingerprint: str | None) -> Self:
        """Read a probe for use with one embedder. Another embedder's would give noise."""
        probe = cls.read(path)
        if None in (model_fingerprint, probe.embedder_fingerprint):
            log.warning(
                f"The probe {path} or this run's embeddings name no model, so only their widths "
                "can be compared. Its labels mean nothing unless the model is the same."
            )
        elif model_fingerprint != probe.embedder_fingerprint:
            raise InputError(
                f"The probe {path} was fitted on {probe.embedder} (fingerprint "
                f"{probe.embedder_fingerprint}), and this run's model is {model_fingerprint}. "
                "Use that model, or fit a probe on this one with `curate probe`."
            )
        return probe
