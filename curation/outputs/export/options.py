"""The settings of an export, shared by the command and the Python API."""

from typing import Literal, Self

from pydantic import Field, model_validator

from curation.config.settings import OCCLUSIONS, Strict, check_occlusions


class ExportOptions(Strict):
    """What `curate export` writes."""

    format: Literal["recordio", "folders", "webdataset"]
    """recordio suits arcface_torch, AdaFace and CVLface. folders has one for each class."""
    real: str | None = None
    """Append real people: the name of one of the run's references, or the path of a set."""
    shuffle: bool = False
    """Write RecordIO shuffled and without a header, for DALI. WebDataset is always shuffled."""
    occlude: float = Field(0.0, ge=0, le=1)
    """The share of the run's images to occlude, in place. Every identity keeps a clear one."""
    occlusions: tuple[str, ...] = OCCLUSIONS
    """The kinds of occlusion to draw from."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the shuffling and the occlusions."""
    detector: str | None = None
    """yunet, or the path of a YuNet file. Default: the run's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_occlusions(self.occlusions)
        if self.shuffle and self.format == "folders":
            raise ValueError("folders have no order to shuffle. Leave out shuffle.")
        return self
