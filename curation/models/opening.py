"""Check that a model's file loads, and describe it."""

from pathlib import Path

from curation.config.settings import EmbedSettings
from curation.files.hashing import fingerprint
from curation.models import hub
from curation.models.backends.choice import embedding_device
from curation.models.cache import cache_key, model_folder, read_record, write_record
from curation.models.formats import file_format, naming
from curation.models.model import Model, weights_digest


def open_model(settings: EmbedSettings) -> Model:
    """Check that the embedder loads, and describe it. An unchanged file is loaded only once."""
    path = hub.fetch(settings.model, option="--model")
    key = cache_key(path, settings.model, settings.channel_order, settings.scaling)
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


def _inspect(path: Path, settings: EmbedSettings) -> Model:
    with naming(path):
        kind = file_format(path)
    if kind == "onnx":
        from curation.models.backends.onnx_trial import inspect
    else:
        from curation.models.loading.checkpoint import inspect
    facts = inspect(path, settings.channel_order, settings.scaling)
    companions = facts.get("companions", ())
    stamp, digest = _stamp(path, companions), weights_digest(path, companions)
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
