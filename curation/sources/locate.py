"""What a path, a glob or a URL names."""

import re

from curation.errors import InputError
from curation.sources.kinds import without_litter
from curation.sources.remote import Remote
from curation.sources.storage import Disk, absolute


def locate(path: str) -> tuple[Disk, list[str]]:
    """The root that keys are relative to, and the files and folders that `path` names in it."""
    path = path.removeprefix("file://")
    if not path.strip():
        raise InputError("A dataset's path is empty. Give a folder, a file, a glob or a URL.")
    place = Remote if "://" in path else Disk
    path = path.rstrip("/") if place is Remote else absolute(path)
    if place(path).exists():  # Checked first, since real names hold brackets too.
        if place(path).is_folder(""):
            return place(path), [""]
        root, _, name = path.rpartition("/")
        return place(root or "/"), [name]
    cuts = [slash.start() for slash in re.finditer(r"(?<![:/])/", path)]
    if re.search(r"[*?\[]", path):
        wild = re.search(r"[*?]|$", path)
        for cut in reversed(cuts):
            disk = place(path[:cut] or "/")
            if wild and cut < wild.start() and disk.exists():
                if names := sorted(without_litter(disk.match(path[cut + 1 :]))):
                    return disk, names
                break
        raise InputError(f"Nothing matches {path}. Check the pattern.")
    raise InputError(f"{path} does not exist. Check the path.")
