"""The demo as an ordinary job."""

import shutil

from filelock import FileLock

from curation.config.recipe import Job
from curation.config.settings import Dataset
from curation.drawn.inputs import MODEL, draw_inputs
from curation.errors import InputError
from curation.files.atomic import private_folder
from curation.files.guard import guard
from curation.files.hashing import code_version


def with_drawn_inputs(job: Job) -> Job:
    """Its faces are drawn once, into the store. The run carries them and their model."""
    guard(job.settings.store)
    home = private_folder(job.settings.cache_folder / "drawn")
    folder, version = home / "inputs", home / "version"
    with FileLock(home / "lock"):
        if not (version.exists() and version.read_bytes() == code_version().encode()):
            if folder.exists() and not version.exists():
                raise InputError(f"The demo would replace {folder}. Choose another --cache.")
            version.write_text("")
            shutil.rmtree(folder, ignore_errors=True)
            draw_inputs(folder)
            shutil.copy(MODEL, folder)
            version.write_text(code_version())
    source, reference = (Dataset(name=n, path=str(folder / n)) for n in ("synthetic", "reference"))
    return job.model_copy(
        update={
            "sources": (source,),
            "references": (reference,),
            "settings": job.settings.model_copy(update={"model": str(folder / MODEL.name)}),
            "carried": {"inputs": str(folder)},
        }
    )
