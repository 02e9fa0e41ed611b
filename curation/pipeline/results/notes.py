"""The caveats that every summary of a run repeats."""

from collections.abc import Iterator

import polars as pl

from curation.pipeline.limits import group_name
from curation.runs.run import Run


def notes(run: Run) -> Iterator[str]:
    record = run.record
    if record["drawn"]:
        yield "These faces are drawn, and they and their model are for demonstration only."
    if not record["references"]:
        yield "No reference was given, so overlap with real people was not checked."
    for each in record["references"]:
        if each["strays"]:
            yield (
                f"{each['strays']:,} of the {each['images']:,} images of {each['name']} are unlike "
                "the rest of their identity, so each was checked as a person of its own."
            )
    for each in record["sources"] + record["references"]:
        if each["table"] is not None and not each["table"].get("model_fingerprint"):
            yield (
                f"The table {each['name']} names no model. It is taken to come from the same "
                "model as the rest, whose width it has."
            )
    labelled = run.identities.drop_nulls("ethnicity_origin").select("source").unique().collect()
    for each in record["sources"]:
        if each["name"] not in labelled["source"]:
            cause = "the labeller is off" if each["table"] is None else "no images to label"
            yield f"{each['name']} has no labels and {cause}, so ethnicity is null."
    if refined := record["refine"]:
        outcome = (
            "was used" if refined["used"] else "scores worse, so the first round's result stands"
        )
        scores = "{accuracy_before:.4f}, then {accuracy_after:.4f}".format(**refined)
        yield f"The fine-tuned model {outcome} (validation accuracy {scores})."
    if record["margin"]:
        yield (
            f"Embeddings are in reduced precision, so thresholds were lowered by "
            f"{record['margin']:.3f} for the promises to hold in float32 too."
        )
    if run.settings.balance != "none":
        yield from _balance(run)


def _balance(run: Run) -> Iterator[str]:
    for row in run.table("shortfall").filter(pl.col("identities_short") > 0).collect().to_dicts():
        yield (
            "The group {group} is {images_short:,} images and {identities_short:,} identities "
            "short of its share. At the yield seen, generate {identities_to_generate:,} more."
        ).format(**row)
    settings = run.settings
    outside = run.identities.filter(
        pl.col("status").is_in(["selected", "over_budget"]),
        ~group_name(settings).is_in(list(settings.group_shares)).fill_null(False),
    ).collect()
    if outside.height:
        yield (
            f"{outside.height:,} clean identities are unlabelled or in no balanced group, and "
            f"{outside.filter(status='selected').height:,} of them are in the manifest."
        )
