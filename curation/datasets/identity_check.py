"""Stop before the long work if a source's identities are not people."""

import polars as pl

from curation.algorithms.grouping import judge_grouping
from curation.datasets.loaded import LoadedDataset
from curation.errors import InputError
from curation.sources.layout import BY_PATHS, ends_in_group

IDENTITIES = 24
IMAGES = 96
"""Of those identities together. Their siblings add at most as many."""
MOST_SIBLINGS = 100
"""A folder with more identities than this is a part of the set, and no person."""


def identity_sample(items: pl.DataFrame) -> pl.DataFrame:
    """A few images of a few identities, and of a sibling of each. The lowest hashes are taken."""
    identity, lowest = pl.col("identity"), pl.col("content_hash").min()
    known = items.drop_nulls(["identity", "content_hash"])
    named = known.group_by("identity").agg(lowest, several=pl.col("content_hash").max() > lowest)
    named = named.filter("several").sort("content_hash", "identity")
    named = named.with_columns(family=_families(named["identity"]))
    first = named.head(IDENTITIES)
    siblings = named.filter(pl.col("family").is_in(first["family"].implode()))
    chosen = pl.concat([first["identity"], siblings.group_by("family").head(2)["identity"]])
    rows = known.filter(identity.is_in(chosen.implode())).sort("content_hash", "key")
    rows = rows.unique("content_hash", keep="first", maintain_order=True)
    return rows.filter(pl.int_range(pl.len()).over(identity) < IMAGES // max(first.height, 1))


def check_identities(source: LoadedDataset, whole: LoadedDataset) -> None:
    """`source` is embedded, and is either all of `whole` or holds its `identity_sample`."""
    embedded = source.items.select("identity", "key", "content_hash").with_row_index("row")
    sample = identity_sample(embedded.filter(source.embeddings.failures < 0))
    names = whole.items["identity"].unique()
    # Someone who has set the depth has said which folders are people.
    families = _families(names) if whole.declared.identity_depth is None else names
    family = sample["identity"].replace_strict(names, families, return_dtype=pl.String)
    if family.n_unique() < 3:
        family = sample["identity"]
    found = judge_grouping(
        source.embeddings.vectors[sample["row"].to_numpy()],
        sample["identity"].rank("dense").to_numpy(),
        family.rank("dense").to_numpy(),
    )
    by_paths, anyway = source.kind in BY_PATHS, "To go on as it is, pass --no-check-identities."
    if found and found.split:
        parent = family.filter(family != sample["identity"]).sort()[0]
        depth = f"--identity-depth {parent.count('/') + 1}"
        raise InputError(
            f"Sibling identities of {source.name}, such as those in {parent}/, are one person: "
            f"their images have a similarity of {found.siblings:.2f}, where strangers have "
            f"{found.strangers:.2f}. "
            + (f"Pass {depth}. " if by_paths else "Give each person one identity. ")
            + anyway
        )
    if found and found.mixed:
        fix = (
            "If its folders are shards or groups, give a list with the columns path and identity, "
            "or set --identity-depth: N for the first N folders, 0 for names like <identity>_<n>."
        )
        raise InputError(
            f"The identities of {source.name}, such as '{sample['identity'][0]}', are not people: "
            f"two images of one have a similarity of {found.own:.2f}, and strangers "
            f"{found.strangers:.2f}. {fix if by_paths else 'Check what gives its identities.'} "
            f"A model that does not suit these faces does this too. {anyway}"
        )


def _families(identities: pl.Series) -> pl.Series:
    """For each of some distinct identities, the folder above it if that may be a person."""
    parent = pl.col("name").str.extract(r"(?s)^(.*)/")
    possible = (pl.len().over(parent) <= MOST_SIBLINGS) & ~ends_in_group(parent)
    family = pl.when(possible).then(parent).otherwise("name")
    return identities.to_frame("name").select(family).to_series()
