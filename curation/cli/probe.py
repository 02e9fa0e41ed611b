"""`curate probe`."""

from typing import Any

from curation.cli.console import show
from curation.cli.options import EmbedFlags, Json, given
from curation.config.settings import Ethnicity


def probe(
    source: str,
    /,
    *,
    out: str,
    labels: str | None = None,
    column: tuple[str, ...] = (),
    fold: dict[str, Ethnicity] | None = None,
    json: Json = False,
    settings: EmbedFlags = None,
) -> None:
    """Fit a labeller on a labelled set's embeddings, for --labeller PATH.

    Args:
        source: Images or an embedding table. A flat folder will do.
        out: The JSON file to write.
        labels: A CSV or Parquet file with the columns file (or identity) and the labels. Default:
            the source's own labels.
        column: What to learn, such as gender or age. Repeat it for several. Default: ethnicity.
        fold: Changes to how labels fold into groups, such as --fold.latino_hispanic other.
    """
    from curation import api

    result = api.probe(source, out, labels, fold, column, **given(settings))
    show("\n".join(_lines(result)), result, json)


def _lines(result: dict[str, Any]) -> list[str]:
    return [
        f"Wrote {result['path']}.",
        *(line for each in result["columns"].items() for line in _scores(*each)),
        "",
        "Its labels are rough estimates of appearance, for balancing synthetic data only.",
    ]


def _scores(column: str, scores: dict[str, Any]) -> list[str]:
    groups = scores["groups"]
    width = max(8, *(len(group) + 1 for group in groups))

    def row(title: str, cells: list[Any]) -> str:
        return f"{title:<{max(width, 14)}}" + "".join(f"{cell:>{width}}" for cell in cells)

    table = [
        row(group, [*counts, f"{counts[place] / sum(counts):.0%}"])
        for place, (group, counts) in enumerate(zip(groups, scores["confusion"], strict=True))
    ]
    return [
        "",
        f"{column}, fitted on {scores['images']:,} images of {scores['people']:,} people.",
        "Balanced accuracy over {folds} folds: {balanced_accuracy:.1%}".format(**scores),
        row("true \\ answer", [*groups, "right"]),
        *table,
    ]
