"""Named models, downloaded once from the Hugging Face hub."""

import os
from pathlib import Path

from curation.config.named_models import NAMED
from curation.errors import InputError, suggest
from curation.files.hashing import sha256
from curation.models.formats import gist
from curation.progress import log

SECONDS_TO_ANSWER = 10


def fetch(name_or_path: str, *, option: str) -> Path:
    """The file of a named model or a path. One that the hub's cache holds needs no network.

    Args:
        name_or_path: A key of `NAMED`, or a local file.
        option: The setting that gave it, such as `--model`, for messages.
    """
    option = f"--{option.lstrip('-')}"
    names = [name for name, named in NAMED.items() if named.option == option]
    if name_or_path in names:
        return download(name_or_path)
    path = Path(os.path.expanduser(name_or_path)).absolute()  # noqa: PTH111 (never raises)
    if not path.exists():
        hint = "" if path.suffix or os.sep in name_or_path else f" {suggest(name_or_path, names)}"
        raise InputError(f"{option} {name_or_path} is neither a file nor a known name.{hint}")
    if not path.is_file():
        raise InputError(f"{option} {name_or_path} is a folder. Name the model's file in it.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{option} {name_or_path} cannot be read. Check its permissions.")
    return path


def downloaded(name: str, cache: Path | None = None) -> Path | None:
    """A named model's file, if the hub's cache or the folder `cache` holds it."""
    from huggingface_hub import try_to_load_from_cache

    named = NAMED[name]
    path = try_to_load_from_cache(named.repository, named.file, cache, named.revision)
    return Path(path) if isinstance(path, str) else None


def download(name: str, cache: Path | None = None) -> Path:
    """A named model's file, checked against its pinned hash."""
    import huggingface_hub as hub

    named = NAMED[name]
    if not (path := downloaded(name, cache)):
        url = hub.hf_hub_url(named.repository, named.file, revision=named.revision)
        try:
            # Asked first because the download itself retries a dead address for a long time.
            hub.get_hf_file_metadata(url, timeout=SECONDS_TO_ANSWER)
            log.info(f"Downloading {name} from {named.repository} (licence: {named.licence})")
            where = named.repository, named.file
            path = Path(hub.hf_hub_download(*where, revision=named.revision, cache_dir=cache))
        except Exception as error:  # The hub's HTTP library differs between its versions.
            raise InputError(
                f"Cannot download the model '{name}' ({gist(error)}). "
                f"Get {url} another way and pass it as {named.option} PATH."
            ) from error
    if named.sha256 and sha256(path) != named.sha256:
        raise InputError(
            f"The model '{name}' does not have its pinned SHA-256. Delete {path.resolve()} to "
            f"download it again, or pass a file as {named.option} PATH."
        )
    return path
