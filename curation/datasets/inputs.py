"""Open, guard, read and embed a command's datasets. Every command that embeds comes this way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from curation.config.settings import Dataset, EmbedSettings
from curation.datasets.embedding import EmbeddingWork
from curation.datasets.loaded import LoadedDataset
from curation.datasets.reading import read
from curation.datasets.workers import Workers, open_workers
from curation.errors import InputError, NoIdentitiesError
from curation.files.guard import Output, guard
from curation.models.model import Model
from curation.models.opening import open_model
from curation.sources import EmbeddingTable, Listing, open_source

Files = Mapping[str, str | Path | None]


@dataclass(frozen=True)
class Inputs:
    """Each list is in the order of the names, so that the order given changes nothing."""

    sources: list[LoadedDataset]
    references: list[LoadedDataset]
    model: Model | None
    """None if all are embedding tables."""

    @classmethod
    def read(
        cls,
        sources: Sequence[Dataset],
        references: Sequence[Dataset],
        settings: EmbedSettings,
        workers: Workers,
        outputs: Sequence[Output] = (),
        files: Files | None = None,
        *,
        check_colours: bool = True,
        attributes: Sequence[str] = (),
    ) -> Self:
        """`outputs`, and more `files` that the command reads, are for the guard."""
        sources = [_with_depth(each, settings.identity_depth) for each in sources]
        opened = [
            (
                each,
                open_source(
                    each.path,
                    reference=real,
                    identity_depth=each.identity_depth,
                    attributes=attributes,
                ),
            )
            for datasets, real in ((references, True), (sources, False))
            for each in sorted(datasets, key=lambda dataset: dataset.name)
        ]
        footprints = [container.footprint for _, container in opened]
        guard([*outputs, *settings.store], footprints, {**settings.files, **(files or {})})
        model = _only_model(opened, settings)
        loaded = [read(*each, settings, workers, check_colours=check_colours) for each in opened]
        return cls(loaded[len(references) :], loaded[: len(references)], model)

    @property
    def all(self) -> list[LoadedDataset]:
        """References come first, since a broken one stops a run."""
        return [*self.references, *self.sources]

    @property
    def embedder(self) -> tuple[str | None, str | None]:
        """The model's name and fingerprint, as far as they are known."""
        if self.model:
            return self.model.name, self.model.fingerprint
        tables = [each.table or {} for each in self.all]
        named = next((table for table in tables if table.get("model_fingerprint")), tables[0])
        return named.get("model"), named.get("model_fingerprint")

    def embedded(self, settings: EmbedSettings, workers: Workers) -> Self:
        """With every embedding."""
        if not self.model:
            return self
        work = EmbeddingWork(self.all, self.model, settings, workers)
        return self.with_datasets([work.complete(each) for each in self.all])

    def with_datasets(self, datasets: list[LoadedDataset]) -> Self:
        """In the order of `all`."""
        count = len(self.references)
        return replace(self, sources=datasets[count:], references=datasets[:count])


def embed_alone(
    dataset: Dataset,
    settings: EmbedSettings,
    outputs: Sequence[Output] = (),
    files: Files | None = None,
    attributes: Sequence[str] = (),
) -> Inputs:
    """Embed one dataset outside a curation. It need not have identities."""
    with open_workers(settings) as workers:
        rest = settings, workers, outputs, files
        try:
            inputs = Inputs.read([dataset], [], *rest, check_colours=False, attributes=attributes)
        except NoIdentitiesError:
            inputs = Inputs.read([], [dataset], *rest, check_colours=False)
        return inputs.embedded(settings, workers)


def _with_depth(source: Dataset, depth: int | None) -> Dataset:
    own = source.identity_depth
    return source.model_copy(update={"identity_depth": depth if own is None else own})


def _only_model(
    opened: Sequence[tuple[Dataset, Listing | EmbeddingTable]], settings: EmbedSettings
) -> Model | None:
    """Load the embedder if any dataset needs it, and refuse to mix models."""
    model = open_model(settings) if any(isinstance(each, Listing) for _, each in opened) else None
    seen: list[tuple[str, str | None, int]] = []
    if model:
        seen.append((f"--model {model.name}", model.fingerprint, model.width))
    for dataset, table in opened:
        if isinstance(table, EmbeddingTable):
            name = table.metadata.get("model_fingerprint")
            what = f"the table {dataset.path} ({table.metadata.get('model', 'unnamed model')})"
            for other, other_name, width in seen:
                if width != table.width or (name and other_name and name != other_name):
                    raise InputError(
                        f"Embeddings of different models cannot be compared: {other} has {width} "
                        f"values and fingerprint {other_name}, and {what} has {table.width} and "
                        f"{name}. Embed everything with one model."
                    )
            seen.append((what, name, table.width))
    return model
