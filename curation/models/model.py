"""A small, picklable description of an embedder, made once its file is known to load."""

import hashlib
from pathlib import Path
from typing import Any

from curation.errors import InputError
from curation.files.hashing import fingerprint, sha256
from curation.models import hub
from curation.models.architecture import ChannelOrder, Scaling
from curation.models.formats import ModelFormat
from curation.models.runtime import FrozenRecord


class Model(FrozenRecord):
    name: str
    path: Path
    sha256: str
    licence: str | None
    format: ModelFormat
    family: str
    channel_order: ChannelOrder
    scaling: Scaling
    width: int
    """The length of an embedding."""
    multiplications: int
    """The cost of one image."""
    batch: int | None = None
    """The only number of images that an ONNX graph takes at once, if it has one."""
    openvino: bool = True
    """OpenVINO runs it, and agrees with ONNX Runtime."""
    depth: int | None = None
    layout: str | None = None
    companions: tuple[str, ...] = ()
    """Files beside an ONNX graph that hold its weights. `sha256` covers them too."""
    stamp: str = ""
    """Changes whenever the files may have."""

    @property
    def fingerprint(self) -> str:
        """Names what decides an embedding: the weights, the channel order and the scaling."""
        return fingerprint(self.sha256, self.channel_order, self.scaling)

    def describe(self) -> dict[str, Any]:
        facts = self.model_dump(
            mode="json", exclude={"multiplications", "batch", "openvino", "companions", "stamp"}
        )
        return facts | {"fingerprint": self.fingerprint}

    def file(self) -> Path:
        """The weights on this machine, which may be a worker with a hub cache of its own."""
        elsewhere = self.name in hub.NAMED and not self.path.exists()
        path = hub.fetch(self.name if elsewhere else str(self.path), option="--model")
        if weights_digest(path, self.companions) != self.sha256:
            raise InputError(
                f"The model {path} is not the file that this run began with. "
                "Give every machine the same file, and leave it unchanged during a run."
            )
        return path


def weights_digest(path: Path, companions: tuple[str, ...]) -> str:
    digests = [sha256(each) for each in (path, *(path.parent / name for name in companions))]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if companions else digests[0]
