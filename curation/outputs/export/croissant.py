"""An export's croissant.json: the card for machines, in MLCommons' Croissant 1.0."""

from pathlib import Path

import polars as pl

from curation.files.hashing import sha256
from curation.outputs.export import card, writers
from curation.runs.record import Json
from curation.runs.run import Run

CROISSANT = "croissant.json"
_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_TYPES = {
    "String": "sc:Text",
    "Boolean": "sc:Boolean",
    "Float32": "sc:Float",
    "Int32": "sc:Integer",
}
_MEDIA = {"folders": ["image/jpeg", "image/png"], "webdataset": "application/x-tar"}


def croissant(run: Run, export: Json, table: Path) -> Json:
    """`export` is what export.json says, and `table` is the export's table, beside its files."""
    record, files = run.record, [_file(table, "application/x-parquet")]
    if export["format"] == "recordio":
        packs = (table.with_name(name) for name in writers.RECORDIO_FILES)
        files += [_file(path, "application/octet-stream") for path in packs]
    else:
        includes, media = card.DATA_FILES[export["format"]], _MEDIA[export["format"]]
        files.append(_node("FileSet", "faces", includes=includes, encodingFormat=media))
    fields = [
        _node(
            "Field",
            f"images/{name}",
            dataType=_TYPES[str(dtype)],
            source={"fileObject": {"@id": table.name}, "extract": {"column": name}},
        )
        for name, dtype in pl.scan_parquet(table, glob=False).collect_schema().items()
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": card.title(record),
        "description": card.description(record, export),
        "identifier": record["run_id"],
        "datePublished": record["created"][:10],
        "keywords": ["face-recognition", "synthetic"],
        "rai:dataPreprocessingProtocol": [
            f"{heading}\n\n{text}" for heading, text in card.sections(run).items()
        ],
        "rai:dataLimitations": [f"Not shown: {each}" for each in card.limits(record, export)],
        "distribution": files,
        "recordSet": [_node("RecordSet", "images", field=fields)],
    }


def _file(path: Path, media: str) -> Json:
    facts = {"contentSize": f"{path.stat().st_size} B", "sha256": sha256(path)}
    return _node("FileObject", path.name, contentUrl=path.name, encodingFormat=media, **facts)


def _node(kind: str, name: str, **facts: object) -> Json:
    return {"@type": f"cr:{kind}", "@id": name, "name": name, **facts}
