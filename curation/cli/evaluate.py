"""`curate evaluate`."""

from typing import Annotated

from cyclopts import Parameter

from curation.cli.console import show
from curation.cli.options import EmbedFlags, Json, given


def evaluate(
    *,
    pairs: str,
    images: str | None = None,
    threshold: float | None = None,
    baseline: str | None = None,
    occlude: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    scores: str | None = None,
    det: str | None = None,
    json: Json = False,
    settings: EmbedFlags = None,
) -> None:
    """Score a model on pairs of faces.

    Args:
        pairs: An InsightFace .bin, LFW's pairs.txt, a CSV file, or a challenge's comparison list.
        images: The folder or archive of the images. Default: the folder of the pairs.
        threshold: The similarity over which a pair is one person. Default: the best on the pairs.
        baseline: For GAP: an accuracy, or a file with another model's `--json` on these pairs.
        occlude: Also score with the second image covered: all, or kinds such as mask and bars.
        scores: A file for `score,decision` lines. A comparison list's default is NAME.scores.txt.
        det: An SVG file for the DET plot.
    """
    from curation import api
    from curation.evaluation import text

    result = api.evaluate(
        pairs,
        images,
        threshold=threshold,
        baseline=baseline,
        occlude=occlude,
        scores=scores,
        det=det,
        **given(settings),
    )
    show("\n".join(text.lines(result)), result, json)
