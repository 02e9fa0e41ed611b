"""Telling what a file is, from its name or its first bytes."""

import re
from collections.abc import Collection

HEAD_BYTES = 512

_SUFFIXES = {
    "image": "jpg jpeg jpe jfif png webp bmp gif tif tiff pgm ppm pbm pnm jp2 avif heic heif jxl",
    "npy": "npy",
    "npz": "npz",
    "zip": "zip",
    "tar": "tar tgz tbz2 txz tar.gz tar.bz2 tar.xz",
    "recordio": "rec",
    "parquet": "parquet pq",
    "lmdb": "lmdb mdb",
    "unsupported": "7z rar zst arrow tfrecord",
    # Sets often have one of these for each image. Knowing them saves opening each.
    "other": "txt csv tsv json jsonl yaml yml xml md html pdf log cls idx lst meta mat pt "
    "pth pkl bin pts lmk py sh ipynb ini db docx xlsx pptx ods onnx safetensors lock",
}
IMAGE_SUFFIXES = _SUFFIXES["image"].split()
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

_MAGIC = {
    "tar": rb".{257}ustar",
    "image": rb"\xff\xd8\xff|\x89PNG|RIFF.{4}WEBP|GIF8[79]a|II\*\0|MM\0\*|BM.{4}\0{4}|P[1-6]\s"
    rb"|.{4}ftypavi[fs]|\0{3}\x0cjP  ",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "recordio": rb"\x0a\x23\xd7\xce",
    "parquet": rb"PAR1",
    "npy": rb"\x93NUMPY",
    "lmdb": rb".{16}(.{8})?\xde\xc0\xef\xbe",
    "unsupported": rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd",
}

_CODECS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY", "xz": rb"\xfd7zXZ\0"}

_LITTER = re.compile(
    r"(?:^|/)(?:\.[^/]|(?:__MACOSX|__pycache__|\$RECYCLE\.BIN|System Volume Information|@eaDir"
    r"|lost\+found|Thumbs\.db|desktop\.ini)(?:/|$))|:Zone\.Identifier$",
    re.IGNORECASE,
)


def suffix_kind(name: str) -> str | None:
    """None where the name does not tell."""
    stem, dot, suffix = name.lower().rpartition(".")
    if stem.endswith(".tar") and f"tar.{suffix}" in _BY_SUFFIX:
        return "tar"
    return _BY_SUFFIX.get(suffix) if dot else None


def magic_kind(head: bytes) -> str | None:
    return next((kind for kind, magic in _MAGIC.items() if re.match(magic, head, re.DOTALL)), None)


def codec_of(head: bytes) -> str | None:
    return next((codec for codec, magic in _CODECS.items() if re.match(magic, head)), None)


def is_litter(path: str) -> bool:
    """Whether any part of a path is hidden, or is what a system or a notebook leaves behind."""
    return _LITTER.search(path) is not None


def is_run(names: Collection[str]) -> bool:
    """Whether a folder with these files is a run."""
    return "run.json" in names and "manifest.parquet" in names


def is_output(names: Collection[str]) -> bool:
    """Whether a folder with these files is a run or an export."""
    return is_run(names) or ("export.json" in names and "export.parquet" in names)


def without_litter(names: Collection[str]) -> list[str]:
    """For flat lists of paths, what `Disk.walk` does folder by folder."""
    beside: dict[str, set[str]] = {}
    for name in names:
        if name.endswith((".json", ".parquet")):
            folder, _, base = name.rpartition("/")
            beside.setdefault(folder, set()).add(base)
    outputs = tuple(f"{folder}/" for folder in beside if folder and is_output(beside[folder]))
    kept = [name for name in names if not is_litter(name) and not name.endswith("/")]
    return [name for name in kept if not name.startswith(outputs)] or kept
