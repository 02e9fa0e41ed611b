"""A small, picklable description of an embedder, made once its file is known to load."""

import hashlib
from pathlib import Path
from typing import Any

from curation.config.settings import EmbedSettings
from curation.errors import InputError
from curation.files.hashing import fingerprint, sha256
from curation.models import hub
from curation.models.architecture import ChannelOrder, Scaling
from curation.models.cache import model_folder, read_record, write_record
from curation.models.devices import embedding_device
from curation.models.formats import Format, file_format, naming
from curation.models.runtime import Frozen

RECOGNITION_VERSION = 2
"""Raise this when a file would be recognised differently, so that it is opened afresh."""


class Model(Frozen):
    name: str
    path: Path
    sha256: str
    licence: str | None
    format: Format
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
        if _digest(path, self.companions) != self.sha256:
            raise InputError(
                f"The model {path} is not the file that this run began with. "
                "Give every machine the same file, and leave it unchanged during a run."
            )
        return path


def open_model(settings: EmbedSettings) -> Model:
    """Check that the embedder loads, and describe it. An unchanged file is loaded only once."""
    path = hub.fetch(settings.model, option="--model")
    key = fingerprint(
        RECOGNITION_VERSION, path, settings.model, settings.channel_order, settings.scaling
    )
    record = model_folder(settings.cache_folder, "opened") / key
    model = read_record(record, Model)
    if model is None or model.stamp != _stamp(path, model.companions):
        model = _inspect(path, settings)
        write_record(record, model)
    if settings.device == "cuda" and not settings.scheduler:
        embedding_device(model.format, settings.device)
    return model


def _stamp(path: Path, companions: tuple[str, ...]) -> str:
    paths = [path, *(path.parent / name for name in companions)]
    stats = [each.stat() for each in paths if each.exists()]
    return fingerprint([(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])


def _digest(path: Path, companions: tuple[str, ...]) -> str:
    digests = [sha256(each) for each in (path, *(path.parent / name for name in companions))]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if companions else digests[0]


def _inspect(path: Path, settings: EmbedSettings) -> Model:
    with naming(path):
        kind = file_format(path)
    if kind == "onnx":
        from curation.models.onnx_trial import inspect
    else:
        from curation.models.checkpoint import inspect
    facts = inspect(path, settings.channel_order, settings.scaling)
    companions = facts.get("companions", ())
    stamp, digest = _stamp(path, companions), _digest(path, companions)
    # By hash as well, since a named model is often passed by its path.
    named = hub.NAMED.get(settings.model) or next(
        (named for named in hub.NAMED.values() if named.sha256 == digest), None
    )
    return Model(
        name=settings.model if settings.model in hub.NAMED else path.name,
        path=path,
        sha256=digest,
        licence=named.licence if named else None,
        format=kind,
        stamp=stamp,
        **facts,
    )
