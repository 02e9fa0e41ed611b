"""Sources and references: each container, recognised from its content and read in place."""

from curation.sources.embeddings import EmbeddingTable
from curation.sources.listing import Listing, Reader
from curation.sources.recognise import footprint, open_source
from curation.sources.table import write_table

__all__ = ["EmbeddingTable", "Listing", "Reader", "footprint", "open_source", "write_table"]
