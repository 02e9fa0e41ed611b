"""The one settings model behind the CLI, the catalog, the Prefect form and run.json."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from curation.config.attributes import STANDARD, attribute_name, shares_of
from curation.errors import InputError, suggest
from curation.files.guard import Output

OCCLUSIONS = ("mask", "glasses", "sunglasses", "mask_sunglasses", "bars", "filter")

FILE_SETTINGS = ("labels", "decisions", "model", "detector", "labeller")
STORE_FOLDERS = ("embeddings", "datasets", "results", "models", "refined")
MIRRORS = "mirrors"
"""The default store's folder for copies of runs at URLs."""
TABLES_FOLDER = "tables"
"""In the cache folder too, but its files are inputs: the tables that programs gave in memory."""

Align = Literal["auto", "always", "never"]
Colours = Literal["auto", "natural", "swapped"]
Depth = Annotated[int, Field(ge=-64, le=64)]
Ethnicity = Literal["asian", "black", "indian", "white", "other"]
Share = Annotated[float, Field(gt=0, le=1)]


def _pairs(given: object) -> object:
    """A mapping may be typed as `name=value,name=value`."""
    if not isinstance(given, str):
        return given
    pairs: dict[str, str] = {}
    for pair in given.strip(", ").split(","):
        name, _, value = map(str.strip, pair.rpartition("="))
        if not name or name in pairs:
            raise ValueError(f"'{given}' is not NAME=VALUE,NAME=VALUE with each name once.")
        pairs[name] = value
    return pairs


def _attribute_names(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(attribute_name(name) for text in texts for name in text.split(",")))


Shares = Annotated[dict[str, Share], BeforeValidator(_pairs)]
Attributes = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    AfterValidator(_attribute_names),
]


def check_occlusions(kinds: Sequence[str]) -> None:
    for kind in kinds or [""]:
        if kind not in OCCLUSIONS:
            raise InputError(f"'{kind}' is not a kind of occlusion. {suggest(kind, OCCLUSIONS)}")


class Strict(BaseModel):
    """Refuses unknown keys, and takes each field's help from its docstring."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,  # For a quick `curate --help`.
    )


class EmbedSettings(Strict):
    """How images become embeddings."""

    model: str = "adaface-ir101"
    """The embedder: adaface-ir101, casia-ir50, auraface, or the path of a checkpoint or ONNX."""
    channel_order: Literal["auto", "rgb", "bgr"] = "auto"
    """The channel order that the model expects. auto recognises it from the file."""
    scaling: Literal["auto", "signed", "unit", "raw"] = "auto"
    """The pixel range that the model expects: signed is -1 to 1, unit 0 to 1, raw 0 to 255."""
    detector: str = "yunet"
    """The face detector: yunet, or the path of a YuNet ONNX file."""
    align: Align = "auto"
    """auto aligns images that are off the ArcFace template. never takes them as aligned."""
    colours: Colours = "auto"
    """swapped fixes images stored with red and blue exchanged. natural skips the check."""
    identity_depth: Depth | None = None
    """How many folders from a source's top name a person: 1 for person/clip/frame.jpg. -1 takes the
    last folder alone, and 0 the file's name. Default: labels beside the images, or all folders."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where models and searches run. cuda fails unless CUDA is really active."""
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    """auto takes the fastest arithmetic that passes an error check on the run's own images."""
    cache: Path | None = None
    """The folder of the embedding store. Default: face-curation in the user's cache folder."""
    workers: int | None = Field(None, ge=1, le=1024)
    """How many cores decode images. Default: all."""
    scheduler: str | None = None
    """The address of a dask.distributed scheduler that does the embedding and the copy check."""

    @property
    def cache_folder(self) -> Path:
        return (self.cache or user_cache_path("face-curation")).expanduser().absolute()

    @property
    def local_device(self) -> str:
        """For what this machine computes itself. Only a cluster's workers need have a GPU."""
        return "auto" if self.scheduler and self.device == "cuda" else self.device

    @property
    def store(self) -> list[Output]:
        """What may be written in the cache folder, which can hold other things too."""
        return [Output("--cache", self.cache_folder / n, required=False) for n in STORE_FOLDERS]

    @property
    def files(self) -> dict[str, str | Path | None]:
        """The settings that may name a file to read, by their option."""
        return {f"--{name}": getattr(self, name, None) for name in FILE_SETTINGS}


class Settings(EmbedSettings):
    """How a pool is curated. Thresholds are cosine similarities, and "over" is strict."""

    budget: int = Field(500_000, ge=1)
    """The most images in the manifest."""
    min_images: int = Field(3, ge=1)
    """The fewest images that an identity needs."""
    max_images: int | None = Field(None, ge=1)
    """The most images taken from one identity. Equal to min-images, it fixes the number."""
    max_identities: int | None = Field(None, ge=1)
    """The most identities in the manifest. Default: as many as the budget allows."""
    candidates: int | None = Field(None, ge=1)
    """Look at no more than this many images of an identity, which saves embedding the rest."""
    preview: int | None = Field(None, ge=1)
    """Curate only this many random identities, for a quick estimate. It makes no training set."""

    quality: Literal["default", "strict", "off"] = "default"
    """default drops only broken images. strict keeps frontal, evenly lit, uncovered faces."""
    cleaner: Literal["dbscan", "hdbscan"] = "dbscan"
    """How an identity's main cluster is found. hdbscan adapts to each identity, and is slower."""
    neighbour_threshold: float | None = Field(None, gt=0, lt=1)
    """Images over this similarity are neighbours. Higher drops more. Default: measured."""
    min_samples: int = Field(3, ge=1)
    """The neighbours, itself included, that make an image the core of a cluster."""
    stranger_cut: float | None = Field(None, ge=-1, lt=1)
    """An image needs over this similarity to the rest of its identity. Default: measured."""
    near_copy_threshold: float = Field(0.9, gt=0, le=1)
    """Images of an identity over this may be edited copies of one photo. 1 keeps them all."""
    second_person_threshold: float = Field(0.42, ge=0, lt=1)
    """Two parts of an identity less alike than this are two people. 0 turns it off."""
    max_stranger_similarity: float = Field(0.7, gt=0, le=1)
    """Stop if strangers' median similarity is over this, a sign of a wrong --scaling."""
    check_identities: bool = True
    """Stop if a sample shows that a source's identities are not people."""

    identity_threshold: float = Field(0.5, gt=0, le=1)
    """Identities whose centres' similarity is over this are one person. Lower keeps fewer."""
    overlap_threshold: float = Field(0.5, gt=0, le=1)
    """Drop an identity or image whose similarity to a real person's centre is over this."""
    copy_threshold: float = Field(0.7, gt=0, le=1)
    """Drop an image whose similarity to any one reference image is over this."""
    false_alarm_rate: float | None = Field(None, gt=0, lt=0.5)
    """Set the overlap and copy thresholds so that this share of strangers matches by chance."""
    max_reference_failures: float = Field(0.05, ge=0, le=1)
    """Stop if more than this share of a reference is unreadable or has no face."""

    labeller: str = "deepface"
    """The model for identities without labels: deepface, none, or a probe's path."""
    labels: Path | None = None
    """A CSV or Parquet file of identities and their attributes, which overrides all others."""
    label_confidence: float = Field(0.0, ge=0, le=1)
    """A model's label below this probability is left out."""
    fold: dict[str, Ethnicity] = {}
    """Changes to how finer labels fold into groups, such as `latino hispanic: other`."""

    balance: Literal["none", "identities", "images"] = "none"
    """What to even out over the groups. With balance-by or shares, the default is identities."""
    balance_by: Attributes = ()
    """A column of the labels file or the source, such as gender or age, whose values make the
    groups. Repeat it for every combination of several. Default: ethnicity."""
    by_gender: bool = False
    """Balance by ethnicity and gender: eight groups, such as asian_female."""
    shares: Shares = {}
    """Each group's share, such as `asian=0.5,white=0.5`. They add up to 1. Default: equal."""
    source_caps: Shares = {}
    """The largest share of the manifest's images for a source, such as `digiface=0.2`."""
    choose: Literal["coverage", "random"] = "coverage"
    """Which identities stay when not all fit: evenly over k-means clusters, or any."""
    choose_images: Literal["middling", "farthest", "central", "random"] = "middling"
    """Which images stay when not all fit. middling takes varied ones but not the hardest."""
    repeat_central: int = Field(0, ge=0, le=100)
    """Extra copies of each identity's most central image, inside the budget."""
    holdout: int = Field(0, ge=0)
    """Clean, separated identities to set aside for validation."""

    decisions: Path | None = None
    """A CSV or Parquet file that keeps, drops, merges or moves identities and images."""
    extend: str | None = None
    """A run whose identities, labels and images stay. In a recipe, latest means its own."""

    show_reference: bool = False
    """Show real people's faces and names in the report."""

    @property
    def asked_attributes(self) -> tuple[str, ...]:
        """Those that sources and the labels file are searched for."""
        return tuple(dict.fromkeys([*(STANDARD if self.by_gender else ()), *self.balance_by]))

    @property
    def attributes(self) -> tuple[str, ...]:
        """Those whose values make the groups."""
        return self.asked_attributes or ("ethnicity",)

    @property
    def names_groups(self) -> bool:
        return bool(self.shares or self.asked_attributes)

    def check_together(self) -> None:
        """Not a validator, since flags and a recipe each give only some of the settings."""
        floor = self.min_images + self.repeat_central
        if self.budget < floor:
            raise ValueError(
                f"a budget of {self.budget} cannot hold one identity, which takes {floor} images. "
                "Raise budget or lower min-images."
            )
        if self.max_images is not None and self.max_images < self.min_images:
            raise ValueError(
                f"max-images ({self.max_images}) is below min-images ({self.min_images})."
            )
        if self.candidates is not None and self.candidates < self.min_images:
            raise ValueError(
                f"candidates ({self.candidates}) is below min-images ({self.min_images})."
            )
        if set(self.attributes) <= set(STANDARD):  # Other values are known once they are read.
            try:
                shares_of({name: STANDARD[name] for name in self.attributes}, self.shares)
            except InputError as error:
                raise ValueError(str(error)) from None
        total = sum(self.shares.values())
        if self.shares and not math.isclose(total, 1, abs_tol=0.011):
            raise ValueError(f"shares add up to {total:g}. They must add up to 1.")
        if self.names_groups and self.balance == "none":
            raise ValueError(
                "balance-by, by-gender and shares need balance set to identities or images."
            )


class Dataset(Strict):
    """A source or a reference."""

    name: str
    """What the `source` columns call it."""
    path: str
    """A folder, a file, a glob over the parts of one set, or an fsspec URL."""
    align: Align | None = None
    """Overrides the run's `align` for this dataset."""
    colours: Colours | None = None
    """Overrides the run's `colours` for this dataset."""
    identity_depth: Depth | None = None
    """Overrides the run's `identity_depth`, which itself never applies to a reference."""
