"""`curate cache`."""

from pathlib import Path

from cyclopts import App

from curation.cli.console import show
from curation.cli.options import Json
from curation.config.settings import EmbedSettings
from curation.errors import InputError

app = App(help="Show what the embedding store holds, or remove some of it.")


@app.default
def contents(*, cache: Path | None = None, json: Json = False) -> None:
    """Show what the embedding store holds.

    Args:
        cache: The store's folder.
    """
    from tqdm import tqdm

    from curation.store import housekeeping

    held = housekeeping.contents(EmbedSettings(cache=cache).cache_folder)
    lines = [f"{held['path']}: {tqdm.format_sizeof(held['bytes'], 'B')}"]
    for kind, label in (("model", "{name} ({fingerprint})"), ("dataset", "{path}")):
        for each in held[f"{kind}s"]:
            size = tqdm.format_sizeof(each["bytes"], "B")
            lines.append(f"{kind:<8}{each['images']:>12,} images{size:>9}  {label.format(**each)}")
    show("\n".join(lines), held, json)


@app.command
def remove(
    *,
    model: str | None = None,
    dataset: str | None = None,
    cache: Path | None = None,
    json: Json = False,
) -> None:
    """Remove a model's or a dataset's embeddings.

    Args:
        model: A model's name or fingerprint, as `curate cache` shows it.
        dataset: A dataset's path. It need not exist any more.
        cache: The store's folder.
    """
    from curation.config.recipe import locate
    from curation.store import housekeeping

    folder = EmbedSettings(cache=cache).cache_folder
    spared: dict[str, int] = {}
    if model and not dataset:
        removed = housekeeping.remove_model(folder, model)
    elif dataset and not model:
        removed, spared = housekeeping.remove_dataset(folder, locate(dataset, Path.cwd()))
    else:
        raise InputError("Say what to remove with either --model or --dataset.")
    lines = [f"Removed {removed:,} embeddings."]
    lines += [f"Kept those of {n:,} images that {path} has too." for path, n in spared.items()]
    show("\n".join(lines), {"removed": removed} | ({"spared": spared} if spared else {}), json)


@app.command
def prune(*, max_size: str | None = None, cache: Path | None = None, json: Json = False) -> None:
    """Remove what killed runs left behind, and the copies of runs at URLs.

    Args:
        max_size: Such as 20GB. Also remove the least recently used, until the store fits.
        cache: The store's folder.
    """
    from tqdm import tqdm

    from curation.runs.mirror import forget_copies
    from curation.store import housekeeping, pruning

    folder = EmbedSettings(cache=cache).cache_folder
    limit = None if max_size is None else pruning.parse_size(max_size)
    before = housekeeping.size(folder)
    forget_copies(folder)
    removed = pruning.prune(folder, limit)
    left = housekeeping.size(folder)
    freed, held = (tqdm.format_sizeof(size, "B") for size in (before - left, left))
    text = f"Freed {freed}, with {removed:,} embeddings. {folder} holds {held}."
    if limit is not None and left > limit:
        text += " The rest cannot be made again, so it was left alone."
    show(text, {"removed": removed, "freed_bytes": before - left, "bytes": left}, json)
