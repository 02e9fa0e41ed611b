"""`curate fetch`: gather a recipe's models in a folder, for a machine with no network."""

import shutil
from pathlib import Path
from typing import Any

from curation.config.recipe import Job
from curation.files.atomic import replacing
from curation.files.guard import Output, guard
from curation.labels import DEEPFACE_ATTRIBUTES
from curation.models import hub
from curation.sources import footprint


def fetch_models(job: Job, out: Path) -> dict[str, Any]:
    """Lay the models out as their libraries' own caches do, so that recipes need no change."""
    datasets = [footprint(each.path) for each in job.sources + job.references]
    # It only adds folders of its own to `out`, so data may lie beside them.
    guard([Output("--out", out / name) for name in ("models--", ".deepface")], datasets)
    out.mkdir(parents=True, exist_ok=True)
    files: dict[str, Path] = {}
    settings = job.settings
    names = [settings.model]
    if any((each.align or settings.align) != "never" for each in job.sources + job.references):
        names.append(settings.detector)
    for name in filter(hub.NAMED.__contains__, names):
        files[name] = hub.download(name, out)
    if settings.labeller == "deepface":
        files["deepface"] = _deepface_model("ethnicity", out)
        for each in settings.attributes:
            if each in DEEPFACE_ATTRIBUTES and each != "ethnicity":
                files[f"deepface {each}"] = _deepface_model(each, out)
    return {
        "models": {name: str(path) for name, path in files.items()},
        "environment": {"HF_HUB_CACHE": str(out), "DEEPFACE_HOME": str(out), "HF_HUB_OFFLINE": "1"},
    }


def _deepface_model(attribute: str, out: Path) -> Path:
    from curation.labels.deepface_model import DeepfaceModel, weights_of

    DeepfaceModel(attribute, "cpu")  # Downloads the weights, and proves that they load.
    weights, _ = weights_of(attribute)
    target = out.joinpath(*weights.parts[-3:])
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target, mode=0o644) as scratch:
        shutil.copyfile(weights, scratch)
    return target
