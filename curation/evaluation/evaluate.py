"""Score a model on a file of pairs."""

import json
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from curation.config.settings import OCCLUSIONS, EmbedSettings, check_occlusions
from curation.errors import CurationError, InputError
from curation.evaluation import measures
from curation.evaluation.covering import CLEAR
from curation.evaluation.det import det_svg
from curation.evaluation.figures import (
    DEFAULT_THRESHOLD,
    Figures,
    by_occlusion,
    enrolment,
    summarise,
)
from curation.evaluation.images import image_names, open_images
from curation.evaluation.pairs import Pairs, read_pairs
from curation.evaluation.scoring import Scorer, compare
from curation.files.atomic import replacing
from curation.files.guard import Footprint, Output, guard, real_path
from curation.files.hashing import content_hash, fingerprint
from curation.progress import log


def evaluate(
    pairs: str | Path,
    images: str | Path | None = None,
    settings: EmbedSettings | None = None,
    *,
    threshold: float | None = None,
    baseline: float | str | Path | None = None,
    occlude: Sequence[str] = (),
    scores: str | Path | None = None,
    det: str | Path | None = None,
) -> Figures:
    """Score `settings.model` on pairs, and return what `curate evaluate --json` prints.

    Args:
        pairs: A .bin pack, LFW's pairs.txt, a CSV file, or a challenge's comparison list.
        images: Where the images are. Default: the folder of `pairs`.
        threshold: The similarity over which a pair is one person. Default: the best on the pairs.
        baseline: For GAP: an accuracy, or the JSON file of an evaluation on the same pairs.
        occlude: Also score the pairs with each of these kinds of occlusion, or `all`.
        scores: Where to write `score,decision` lines. A comparison list always gets them.
        det: Where to write the DET plot, as SVG.
    """
    settings, listed = settings or EmbedSettings(), read_pairs(pairs)
    kinds = OCCLUSIONS if "all" in occlude else tuple(dict.fromkeys(occlude))
    _check_request(listed, threshold, kinds, bool(baseline or det))
    if det and Path(det).suffix.lower() != ".svg":
        raise InputError(f"The DET plot is an SVG file, and {det} is not. End its name in .svg.")
    if not listed.labelled:
        scores = scores or f"{listed.path.stem}.scores.txt"
    scores_file, det_file = (_writable(path) if path else None for path in (scores, det))
    opened, written = open_images(listed, images), {"--scores": scores_file, "--det": det_file}
    guard(
        [*(Output(option, path) for option, path in written.items() if path), *settings.store],
        [opened.footprint],
        settings.files | {"--pairs": listed.path, "--baseline": str(baseline or "")},
    )
    name = fingerprint(listed.table.select("first", "second", "same").sort("*").rows())
    real = None if baseline is None else _baseline(baseline, name)

    scorer = Scorer.open(listed, opened.read, settings, detect=bool(kinds))
    clear = scorer.views(image_names(listed.table))
    scored = compare(listed.table, clear, clear)
    _report_failures(listed, scored)
    if listed.labelled:
        result = summarise(scored, threshold)
        ours = result["avg"] or result["accuracy"]
        result |= {"baseline": real, "gap": None if real is None else measures.gap(real, ours)}
    else:
        result = enrolment(scored) | {
            "threshold": DEFAULT_THRESHOLD if threshold is None else threshold
        }
    if scores_file:
        _write(scores_file, _score_lines(scored, result["threshold"]))
    if kinds:
        seconds = listed.table["second"].unique().sort().to_list()
        tables = {kind: compare(listed.table, clear, scorer.views(seconds, kind)) for kind in kinds}
        scored = pl.concat(
            table.with_columns(occlusion=pl.lit(kind))
            for kind, table in {CLEAR: scored, **tables}.items()
        )
        result |= by_occlusion(scored, result["threshold"])
    if det_file:
        _write(det_file, det_svg(_curves(scored, overall=not kinds)))
    return result | {
        "kind": listed.kind,
        "pairs_fingerprint": name,
        "model": scorer.embedder.model.describe(),
        "precision": scorer.runtime.precision,
        "align": scorer.preparation.align,
        "detected": scorer.preparation.align == "always"
        or bool(kinds and scorer.preparation.detector),
        "scores": scores_file and str(scores_file),
        "det": det_file and str(det_file),
    }


def check_pairs(pairs: str | Path, images: str | Path | None = None) -> tuple[str, Footprint]:
    """A fingerprint of the pairs and their images, and where those lie. It loads no model.

    Raises:
        InputError: The pairs cannot tell models apart.
    """
    listed = read_pairs(pairs)
    if not listed.labelled or not measures.folds_of(listed.table["same"].to_numpy()).any():
        raise InputError(
            f"{listed.path} gives no accuracy. That takes two mated and two non-mated pairs."
        )
    opened = open_images(listed, images)
    names = pl.Series(image_names(listed.table)).to_frame("name").iter_slices(512)
    files = (data for part in names for data in opened.read(part["name"].to_list()))
    hashes = [data and content_hash(data) for data in files]
    return fingerprint(listed.table.rows(), hashes), opened.footprint


def accuracy(pairs: str | Path, images: str | Path | None, settings: EmbedSettings) -> float:
    """The ten-fold accuracy of `settings.model`, from 0 to 1."""
    check_pairs(pairs, images)
    return float(evaluate(pairs, images, settings)["accuracy"])


def _check_request(pairs: Pairs, threshold: float | None, kinds: Sequence[str], more: bool) -> None:
    if threshold is not None and not -1 <= threshold <= 1:
        raise InputError(f"A threshold of {threshold} is not a cosine similarity. Give -1 to 1.")
    if not pairs.labelled and (kinds or more):
        raise InputError(f"{pairs.path} has no labels, which baseline, det and occlude need.")
    if kinds:
        check_occlusions(kinds)
        if set(pairs.table["occlusion"]) - {None, CLEAR}:
            raise InputError(f"The images of {pairs.path} are already occluded. Drop --occlude.")


def _baseline(given: float | str | Path, pairs_fingerprint: str) -> float:
    try:
        value = float(str(given).removesuffix("%"))
    except ValueError:
        try:
            earlier = json.loads(Path(str(given)).expanduser().read_bytes())
            value, pairs = (
                float(earlier["avg"] or earlier["accuracy"]),
                earlier["pairs_fingerprint"],
            )
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"The baseline '{given}' is neither a number nor the output of "
                "`curate evaluate --json`. Give one of those."
            ) from None
        if pairs != pairs_fingerprint:
            raise InputError(
                f"{given} scores other pairs. Evaluate the baseline on these."
            ) from None
    if not 0 < value <= 100:
        raise InputError(
            f"A baseline of {given} is not an accuracy. Give one such as 0.9945 or 99.45."
        )
    return value / 100 if value > 1 else value


def _report_failures(pairs: Pairs, scored: pl.DataFrame) -> None:
    lines = scored.filter(pl.col("score").is_nan())["line"]
    if len(lines) == scored.height:
        raise InputError(
            f"Every pair in {pairs.path} has an image that is unreadable or shows no face. "
            "Check the images, and pass --align never if they are already aligned."
        )
    if len(lines):
        shown = ", ".join(map(str, lines[:10])) + (", ..." if len(lines) > 10 else "")
        log.warning(
            f"{len(lines):,} of {scored.height:,} pairs have an unreadable or faceless image, "
            f"so the decision is 'two people' ({'pair' if pairs.packed else 'line'} {shown})."
        )


def _score_lines(scored: pl.DataFrame, threshold: float) -> str:
    """A challenge's form: a score from 0 to 1, and 1 where it is the same person."""
    similarities = scored["score"].fill_nan(-1).to_list()
    return "".join(f"{(1 + each) / 2:.6f},{each > threshold:d}\n" for each in similarities)


def _curves(scored: pl.DataFrame, *, overall: bool) -> dict[str, measures.Curve]:
    column = "occlusion" if scored["occlusion"].n_unique() > 1 else "group"
    parts = sorted(scored.drop_nulls(column).partition_by(column, as_dict=True).items())
    return {
        name: curve
        for (name,), part in [(("all pairs",), scored)] * overall + parts
        if (curve := measures.error_curve(part["score"].to_numpy(), part["same"].to_numpy()))
    }


def _writable(name: str | Path) -> Path:
    path = real_path(Path(name).expanduser())
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a new file in a folder that exists.")
    return path


def _write(path: Path, text: str) -> None:
    try:
        with replacing(path, mode=0o644) as scratch:
            scratch.write_text(text, encoding="utf-8")
    except OSError as error:
        raise CurationError(f"Cannot write {path}: {error.strerror}.") from error
