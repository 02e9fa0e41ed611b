"""One spelling for each value of an attribute."""

import polars as pl

from curation.config.attributes import AGE_BANDS, BAND_STARTS, PREFIX, STANDARD, value_column
from curation.labels.groups import normalise
from curation.sources.listing import GENDER_SPELLINGS

UNLABELLED = "unlabelled"
_MISSING = r"^(?:n/a|na|nan|null|unknown|unlabell?ed|<na>|#n/a|#\S+[!?]|-+|\?+|)$"
"""Not `none`, which is a kind of glasses or of beard."""


def spelt(values: pl.Series, attribute: str) -> pl.Series:
    """In lower case, and null where a value says that there is none."""
    distinct = values.drop_nulls().unique()
    text = (
        distinct.str.normalize("NFKC")
        .str.to_lowercase()
        # An underscore divides the values in a group's name.
        .str.replace_all(r"[\s_\p{C}]+", " ")
        .str.strip_chars()
        .str.replace(r"^(-?\d+)\.0+$", "$1")
    )
    text = text.set(text.str.contains(_MISSING), None)
    if attribute == "ethnicity":
        text = pl.Series([each and normalise(each) for each in text], dtype=pl.String)
        text = text.replace("none", None)
    elif attribute == "gender":
        text = text.str.strip_chars(".").replace_strict(GENDER_SPELLINGS, default=None)
    elif attribute == "age":
        text = _in_bands(text)
    return values.replace_strict(distinct, text, default=None, return_dtype=pl.String)


def _in_bands(ages: pl.Series) -> pl.Series:
    """Years become bands. Other bands, and words, stay."""
    age = pl.col("age").str.replace(r" ?[\p{Pd}] ?", "-").replace("more than 70", AGE_BANDS[-1])
    years = age.str.replace(",", ".").cast(pl.Float64, strict=False)
    bands = zip(BAND_STARTS[::-1], AGE_BANDS[::-1], strict=True)
    banded = (pl.when(years >= start).then(pl.lit(band)) for start, band in bands)
    return ages.to_frame("age").select(pl.coalesce(*banded, pl.when(years.is_null()).then(age)))[
        :, 0
    ]


def own_values(items: pl.DataFrame, attribute: str) -> pl.Series:
    """What a source says of each of its images."""
    given = items.get_column(PREFIX + attribute, default=None)
    if given is None:
        given = pl.repeat(None, items.height, dtype=pl.String, eager=True)
    if attribute not in STANDARD:
        return spelt(given, attribute).alias(value_column(attribute))
    # Numbers without names would pass for groups.
    named = given.set(given.str.contains(r"^-?\d+$").fill_null(False), None)
    return items[attribute].fill_null(spelt(named, attribute))
