"""Which models a run needs for its labels, and whether it can have the groups that it asks for."""

import polars as pl

from curation.config.attributes import STANDARD, shares_of, value_column
from curation.config.settings import Settings
from curation.datasets.inputs import Inputs
from curation.errors import InputError
from curation.labels import DEEPFACE_ATTRIBUTES, Labeller, open_labellers
from curation.pipeline.limits import values_of


def labellers_for(
    inputs: Inputs, supplied: pl.DataFrame, settings: Settings
) -> dict[str, Labeller]:
    """Load the labellers that some identity could use, by attribute."""
    deepface, within_reach = settings.labeller == "deepface", supplied
    if deepface:
        with_images = [each.name for each in inputs.sources if each.originals]
        within_reach = supplied.filter(pl.col("source").is_in(with_images))
    # Each of deepface's models is large and slow, where a probe costs nothing.
    unasked = ["ethnicity"] if deepface else STANDARD
    wanted = [
        each
        for each in dict.fromkeys([*unasked, *settings.attributes])
        if within_reach[value_column(each)].has_nulls()
    ]
    if deepface:  # Before any download.
        _require_attributes(supplied, set(wanted) & set(DEEPFACE_ATTRIBUTES), settings)
    labellers = open_labellers(
        settings.labeller,
        wanted,
        device=settings.local_device,
        model_fingerprint=inputs.embedder[1],
    )
    _require_attributes(supplied, set(labellers), settings)
    _check_groups(supplied, labellers, settings)
    return labellers


def _require_attributes(supplied: pl.DataFrame, modelled: set[str], settings: Settings) -> None:
    for name in settings.attributes if settings.balance != "none" else ():
        if name in modelled or supplied[value_column(name)].is_not_null().any():
            continue
        if settings.labeller == "none":
            model = "the labeller is off"
        elif settings.labeller != "deepface":
            model = f"the probe {settings.labeller} was not fitted on it"
        elif name in DEEPFACE_ATTRIBUTES:
            model = "deepface needs images, which an embedding table lacks"
        else:
            model = f"deepface gives only {', '.join(DEEPFACE_ATTRIBUTES)}"
        given = f"{settings.labels} and the sources give" if settings.labels else "the sources give"
        raise InputError(
            f"Cannot balance by {name}, since no identity has one: {given} none, and {model}. "
            f"Pass --labels a file with the columns identity and {name}, or pass --labeller a "
            f"probe from `curate probe --column {name}`."
        )


def _check_groups(
    supplied: pl.DataFrame, labellers: dict[str, Labeller], settings: Settings
) -> None:
    values = values_of(supplied, settings)
    for name in set(values) & set(labellers) - set(STANDARD):
        labeller = labellers[name]
        if foreign := sorted(set(values[name]) - set(labeller.classes)):
            raise InputError(
                f"Some identities have the {name} '{foreign[0]}', and {labeller.name} would give "
                f"the rest one of {', '.join(labeller.classes)}. Use its values, label every "
                "identity, or pass --labeller none."
            )
        values[name] = labeller.classes
    shares_of(values, settings.shares)
