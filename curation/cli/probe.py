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
    fold: dict[str, Ethnicity] | None = None,
    json: Json = False,
    settings: EmbedFlags = None,
) -> None:
    """Fit an ethnicity labeller on a labelled set's embeddings, for --labeller PATH.

    Args:
        source: Images or an embedding table. A flat folder will do.
        out: The JSON file to write.
        labels: A CSV or Parquet file with the columns file (or identity) and ethnicity. Default:
            the source's own labels.
        fold: Changes to how labels fold into groups, such as --fold.latino_hispanic other.
    """
    from curation import api

    result = api.probe(source, out, labels, fold, **given(settings))
    show("\n".join(_lines(result)), result, json)


def _lines(result: dict[str, Any]) -> list[str]:
    def row(title: str, cells: list[Any]) -> str:
        return f"{title:<14}" + "".join(f"{cell:>8}" for cell in cells)

    table = [
        row(group, [*counts, f"{counts[place] / sum(counts):.0%}"])
        for place, (group, counts) in enumerate(
            zip(result["groups"], result["confusion"], strict=True)
        )
    ]
    return [
        "Wrote {path}, fitted on {images:,} images of {people:,} people.".format(**result),
        "Balanced accuracy over {folds} folds: {balanced_accuracy:.1%}".format(**result),
        "",
        row("true \\ answer", [*result["groups"], "right"]),
        *table,
        "",
        "Its labels are rough estimates of appearance, for balancing synthetic data only.",
    ]
