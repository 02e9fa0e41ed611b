"""Gathers a run's manifest and real sets into the file that training reads."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from curation.files.hashing import content_hash, fingerprint
from curation.images.template import TEMPLATE
from curation.occlusion import find_landmarks
from curation.outputs.training_set import Sample, TrainingSet
from curation.progress import log
from curation.runs.faces import Faces
from curation.training import staged
from curation.training.staged import Crop, StagedFaces


def gather(
    faces: Faces, real: Sequence[str], folder: Path, detector: str | None, *, landmarks: bool
) -> StagedFaces:
    """Write the crops in `folder`, unless an earlier attempt or another process has.

    Args:
        real: Names of the run's references, or paths.
        detector: Where the run's detector is now, if it has moved.
        landmarks: Find each face's own, wherever the run had a detector.
    """
    sets = [TrainingSet.unscreened(faces, each, detector) for each in real]
    sets = sets or [TrainingSet.unscreened(faces, None, detector)]
    # Each set starts with the manifest, which is taken from the first alone.
    sets = list({each.parts[-1].originals.name: each for each in sets}.values())
    path = folder / f"{fingerprint(sorted(map(_fingerprint, sets)), landmarks)}.crops"
    with FileLock(folder / "lock"):
        while (found := StagedFaces.open(path)) is None:
            staged.write(path, _crops(sorted(sets, key=_fingerprint), landmarks))
    listed = len(sets[0]) + sum(int(each.rows["real"].sum()) for each in sets[1:])
    if failed := listed - len(found.labels):
        log.warning(f"{failed:,} real images have no usable face and are left out.")
    return found


def _fingerprint(images: TrainingSet) -> str:
    """The run's images by content. Real ones are not hashed, so they go by their stamps."""
    own = images.rows.filter(real=False).select("label", "content_hash").sort("*")
    stamps = [part.located["stamp"].sort().to_pylist() for part in images.parts if part.real]
    preparations = [part.originals.preparation.fingerprint for part in images.parts]
    return fingerprint(content_hash(own.write_csv().encode()), stamps, preparations)


def _crops(sets: Sequence[TrainingSet], landmarks: bool) -> Iterator[Crop]:
    first_label = 0
    for number, images in enumerate(sets):
        work = partial(_crop, images, first_label, landmarks)
        yield from images.each("gather crops", work, slice(-1, None) if number else slice(None))
        first_label += images.classes


def _crop(images: TrainingSet, first_label: int, landmarks: bool, sample: Sample) -> Crop:
    detector = images.parts[images.places[sample.row, 0]].originals.preparation.detector
    points = find_landmarks(sample.pixels, detector) if landmarks and detector else None
    label = first_label + int(images.labels[sample.row])
    return Crop(label, sample.pixels, sample.original, TEMPLATE if points is None else points)
