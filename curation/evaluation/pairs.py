"""The files that list pairs of images, recognised from their content."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import dropwhile, zip_longest
from pathlib import Path

import polars as pl

from curation.errors import InputError
from curation.evaluation import packs
from curation.files.hashing import content_hash
from curation.progress import log
from curation.sources.delimited import HEADER_WITHIN, heading, parse_rows
from curation.sources.kinds import suffix_kind
from curation.sources.nearby import find_nearby
from curation.sources.tree import File, Tree, reading

MAX_PACK_BYTES = 4 << 30
MAX_LIST_BYTES = 256 << 20

_IMAGE = ("image", "img", "path", "file", "filename", "key")
_SIDES = {"first": "1ax", "second": "2by"}
_NAMED = {
    side: [f"{word}{gap}{end}" for word in _IMAGE for gap in ("", "_") for end in ends]
    for side, ends in _SIDES.items()
}
COLUMNS = {
    "first": ("a", "left", *_NAMED["first"]),
    "second": ("b", "right", *_NAMED["second"]),
    "same": ("label", "issame", "is_same", "same_person", "mated", "match", "genuine", "decision"),
    "group": ("groups", "ethnicity", "race"),
    "occlusion": ("occlusion_kind",),
    "coverage": (),
}
_TRUTHS = dict.fromkeys(
    ("1", "1.0", "1.00", "true", "t", "yes", "y", "same", "mated", "genuine"), True
)
_TRUTHS |= dict.fromkeys(
    ("0", "0.0", "0.00", "-1", "false", "f", "no", "n", "different", "non-mated", "impostor"), False
)
_FORMS = {
    "lfw": "name, number, number, or name, number, name, number",
    "comparisons": "two images",
    "list": "two images, then 1 or 0",
    "halves": "an image, then a number",
}
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Pairs:
    path: Path
    kind: str
    """bin, lfw, csv, list or comparisons."""
    table: pl.DataFrame
    """`line` and all of COLUMNS. `same` is null throughout in a comparison list."""
    packed: dict[str, bytes] | None = None
    """The images by name, if the file holds them."""

    @property
    def labelled(self) -> bool:
        return not self.table["same"].null_count()


def read_pairs(path: str | Path) -> Pairs:
    """Read a .bin pack, LFW's pairs.txt, a CSV file, or a challenge's comparison list."""
    path = Path(path).expanduser()
    if path.suffix == ".bin" and not os.path.lexists(path) and (found := find_nearby(path)):
        return _nonempty(_from_download(*found))
    try:
        with path.open("rb") as file:
            packed = file.peek().startswith(packs.FIRST_BYTES) or path.suffix == ".bin"
            limit = MAX_PACK_BYTES if packed else MAX_LIST_BYTES
            if path.stat().st_size > limit:
                raise InputError(f"{path} is over the limit of {limit >> 20:,} MiB. Split it.")
            data = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check --pairs.") from error
    return _nonempty(_from_pack(path, data) if packed else _from_text(path, data))


def _nonempty(pairs: Pairs) -> Pairs:
    if pairs.table.is_empty():
        raise InputError(f"{pairs.path} holds no pairs. Check --pairs.")
    return pairs


def _from_download(tree: Tree, file: File) -> Pairs:
    """Packs come inside the downloads of training sets."""
    log.info(f"The pairs are read from {tree.name(file)}")
    path = tree.disk.path(os.fsdecode(file["file"]))
    with reading(path):
        return _from_pack(Path(path), tree.text(file, MAX_PACK_BYTES))


def _from_pack(path: Path, data: bytes) -> Pairs:
    images, same = packs.read_pack(data, str(path))
    names = list(map(cache(content_hash), images))
    rows = [(n + 1, [*names[2 * n : 2 * n + 2], str(one)]) for n, one in enumerate(same)]
    table = _typed(_frame(rows), path, labelled=True)
    return Pairs(path, "bin", table, dict(zip(names, images, strict=True)))


def _from_text(path: Path, data: bytes) -> Pairs:
    cells = parse_rows(data, str(path), header=False)
    for _, *row in cells.head(HEADER_WITHIN).iter_rows():
        named = {heading(cell) for cell in row if cell}
        if all(named & {key, *COLUMNS[key]} for key in ("first", "second")):
            # With a third column, a label under an unknown heading must not pass for no label.
            labelled = len(named) > 2
            optional = list(COLUMNS)[2 + labelled :]
            table = parse_rows(data, str(path), COLUMNS, optional=optional)
            return Pairs(path, "csv" if labelled else "comparisons", _typed(table, path, labelled))
    rows = [(line, [cell or "" for cell in row]) for line, *row in cells.iter_rows()]
    return _without_header(path, rows)


def _without_header(path: Path, rows: list[Row]) -> Pairs:
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
        if len(cells) == 1:
            cells[:] = cells[0].split()
    rows = [(line, cells) for line, cells in rows if cells and not cells[0].startswith("#")]
    # LFW numbers a person's photos from 1, so `12 13 0` is a list of numbered images.
    ends = {cells[-1] for _, cells in rows if len(cells) == 3}
    form = partial(_form, numbered=bool(ends & {"0", "-1"}) and ends <= {"1", "0", "-1"})
    kind = form(rows[-1][1]) if rows else "list"
    if kind == "lfw":
        rows = list(dropwhile(lambda row: _is_lfw_heading(row[1]), rows))
    for line, cells in rows:
        if kind is None or form(cells) != kind:
            expected = f"{_FORMS[kind]}, as on the last line" if kind else "a pair"
            raise InputError(
                f"{path}, line {line if kind else rows[-1][0]}: expected {expected}. "
                "A CSV file needs a header that names first, second and same."
            )
    if kind == "lfw":
        rows = [(line, _lfw_pair(cells)) for line, cells in rows]
    elif kind == "halves":
        kind, rows = "list", _join_halves(path, rows)
    elif kind == "comparisons" and rows[0][1][0].count(".") < min(rows[-1][1][0].count("."), 1):
        raise InputError(
            f"{path}, line {rows[0][0]} names no images. Call a header's columns first and second."
        )
    return Pairs(path, str(kind), _typed(_frame(rows), path, kind != "comparisons"))


def _form(cells: Sequence[str], *, numbered: bool) -> str | None:
    numbers = [cell.isdecimal() for cell in cells[1:]]
    if not numbered and numbers in ([True, True], [True, False, True], [True, True, True]):
        return "lfw"
    if numbers == [True] and suffix_kind(cells[0]) == "image":
        return "halves"
    return {2: "comparisons", 3: "list"}.get(len(cells))


def _is_lfw_heading(cells: list[str]) -> bool:
    """Its counts of folds and pairs, a title, or the header that Kaggle's copy has."""
    counts = len(cells) <= 2 and "".join(cells).isdecimal()
    return counts or not any(cell.isdecimal() for cell in cells)


def _join_halves(path: Path, rows: list[Row]) -> list[Row]:
    """CPLFW and CALFW give a pair two lines. Their number is 0 for two people, or else a fold."""
    pairs = []
    for (line, first), (_, second) in zip_longest(rows[::2], rows[1::2], fillvalue=(0, ["", ""])):
        if first[1] != second[1]:
            raise InputError(
                f"{path}, line {line}: no line with the same number follows. In this form, as "
                "CPLFW and CALFW have it, each pair takes two lines."
            )
        pairs.append((line, [first[0], second[0], str(bool(first[1].strip("0")))]))
    return pairs


def _lfw_pair(cells: list[str]) -> list[str]:
    people = [cells[:2], cells[::2] if len(cells) == 3 else cells[2:]]
    return [*(f"{name}/{name}_{n.zfill(4)}.jpg" for name, n in people), str(len(cells) == 3)]


def _frame(rows: list[Row]) -> pl.DataFrame:
    columns = {
        name: [cells[place] or None if place < len(cells) else None for _, cells in rows]
        for place, name in enumerate(COLUMNS)
    }
    table = pl.DataFrame(columns, dict.fromkeys(COLUMNS, pl.String))
    return table.with_columns(pl.Series("line", [line for line, _ in rows], pl.Int64))


def _typed(text: pl.DataFrame, path: Path, labelled: bool) -> pl.DataFrame:
    coverage = pl.col("coverage").str.replace(",", ".", literal=True).cast(float, strict=False)
    # A group spelt two ways would count twice in AVG and SD.
    group = (
        pl.col("group")
        .str.normalize("NFKC")
        .str.replace_all(r"[\p{C}\s]+", " ")
        .str.strip_chars(" .")
    )
    table = text.select(
        "line",
        pl.col("first", "second").str.replace_all("\\", "/", literal=True),
        pl.col("same")
        .str.to_lowercase()
        .replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean),
        group.first().over(group.str.to_lowercase()),
        pl.col("occlusion").str.to_lowercase(),
        pl.when(coverage.is_between(0, 1)).then(coverage),
    )
    expected = {"first": "an image", "second": "an image"}
    if labelled:
        expected["same"] = "1 for the same person or 0 for two people"
    if text["group"].null_count() < text.height:
        expected["group"] = "a group, as on other lines"
    for column, what in (*expected.items(), ("coverage", "a number from 0 to 1")):
        wrong = table[column].is_null() & (text[column].is_not_null() | (column in expected))
        for line, value in text.filter(wrong).select("line", column).head(1).iter_rows():
            found = "empty" if value is None else repr(value[:80])
            raise InputError(f"{path}, line {line}: {column} is {found}. Give {what}.")
    return table
