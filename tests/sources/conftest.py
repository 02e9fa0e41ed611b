import pytest

from curation.sources import open_source


@pytest.fixture
def listed():
    """{key: (identity, bytes)} of a dataset."""

    def read(path, **options):
        source = open_source(str(path), **options)
        pairs = zip(source.items["identity"], source.reader.read(source.items), strict=True)
        return dict(zip(source.items["key"], pairs, strict=True))

    return read
