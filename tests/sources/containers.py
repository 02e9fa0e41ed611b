"""Writers of every container, as its publishers lay it out. They share no code with the readers.

Each takes a folder and {"identity/name": bytes}, with whole numbers as identities, and returns the
path that a user would give.
"""

import io
import json
import struct
import tarfile
import zipfile
from functools import partial

import lmdb
import msgpack
import pyarrow as pa
import pyarrow.parquet as pq

MAGIC = struct.pack("<I", 0xCED7230A)


def folder(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def zip_file(path, files, method=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tar_file(path, files, compression="", form=tarfile.PAX_FORMAT):
    path.parent.mkdir(parents=True, exist_ok=True)
    level = {"gz": {"compresslevel": 1}, "xz": {"preset": 0}}.get(compression, {})
    with tarfile.open(path, f"w:{compression}", format=form, **level) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1.5  # A fraction, as WebDataset's writer has.
            archive.addfile(member, io.BytesIO(data))
    return path


def under(top, files):
    return {f"{top}/{name}": data for name, data in files.items()}


def label(name):
    return int(name.split("/")[0])


def halves(files):
    names = list(files)
    return [{name: files[name] for name in part} for part in (names[::2], names[1::2])]


def frames(data):
    """dmlc's framing, a word at a time."""
    parts = [data]
    if MAGIC in data:
        parts = [b""]
        for start in range(0, len(data), 4):
            if data[start : start + 4] == MAGIC:
                parts.append(b"")
            else:
                parts[-1] += data[start : start + 4]
    framed = b""
    for place, part in enumerate(parts):
        flag = 0 if len(parts) == 1 else 1 if place == 0 else 3 if place == len(parts) - 1 else 2
        framed += MAGIC + struct.pack("<I", flag << 29 | len(part)) + part
        framed += bytes(-len(framed) % 4)
    return framed


def pack_files(records, stem="train", ids=True):
    """A .rec and its .idx from (key, label or list of labels, image)."""
    pack, index = bytearray(), []
    for key, labels, image in records:
        array = labels if isinstance(labels, list) else []
        header = struct.pack("<IfQQ", len(array), 0 if array else labels, key * ids, 0)
        index.append(f"{key}\t{len(pack)}\n")
        pack += frames(header + struct.pack(f"<{len(array)}f", *array) + image)
    return {f"{stem}.rec": bytes(pack), f"{stem}.idx": "".join(index).encode()}


def casia_files(files, arrays=False):
    """InsightFace's: images from key 1, the header after them, then a range for each identity."""
    names = sorted(files, key=label)
    records, keys = [], {}
    for key, name in enumerate(names, 1):
        records.append((key, [label(name), 1] if arrays else label(name), files[name]))
        keys.setdefault(label(name), []).append(key)
    end = len(names) + 1
    records.append((0, [end, end + len(keys)], b""))
    records += [(end + n, [own[0], own[-1] + 1], b"") for n, own in enumerate(keys.values())]
    sidecars = {"property": b"%d,112,112" % len(keys), "train.lst": b"1\t/x/y.jpg\t0\n"}
    return pack_files(records) | sidecars | {"lfw.bin": b"\x80\x02."}


def dcface_files(files):
    listed = "".join(f"{key}\t{name}\t0\n" for key, name in enumerate(files))
    records = [(key, 0, data) for key, data in enumerate(files.values())]
    return under("record", pack_files(records, "file") | {"list.txt": listed.encode()})


def im2rec_files(files):
    return pack_files([(key, label(name), files[name]) for key, name in enumerate(files)])


def without_index(files):
    return {name: data for name, data in files.items() if not name.endswith(".idx")}


def webdataset(root, files, compression=""):
    for shard, part in enumerate(halves(files)):
        members = {}
        for number, (name, data) in enumerate(part.items()):
            members[f"{shard}{number:07}.cls"] = b"%d" % label(name)
            members[f"{shard}{number:07}.jpg"] = data
        tar_file(root / f"set-{shard:04}.tar.{compression}".rstrip("."), members, compression)
    return root


def hugging_face(root, files, group_rows=100):
    names = sorted({name.split("/")[0] for name in files})
    classes = {name: number for number, name in enumerate(names)}
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    (root / "data").mkdir(parents=True)
    for shard, part in enumerate(halves(files)):
        columns = {
            "image": [{"bytes": data, "path": name.split("/")[1]} for name, data in part.items()],
            "label": [classes[name.split("/")[0]] for name in part],
        }
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        path = root / f"data/train-{shard:05}-of-00002.parquet"
        pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=group_rows)
    return root


def hsface(root, files, features=False):
    root.mkdir(parents=True, exist_ok=True)
    path = root / "hsface10k.lmdb"
    with lmdb.open(str(path), subdir=False, map_size=1 << 32, lock=False) as store:  # noqa: SIM117
        with store.begin(write=True) as records:
            for key, (name, data) in enumerate(files.items()):
                middle = [[0.5] * 8] if features else []
                records.put(b"%d" % key, msgpack.dumps((data, *middle, label(name))))
            records.put(b"__len__", msgpack.dumps(len(files)))
            records.put(b"__keys__", msgpack.dumps([b"%d" % key for key in range(len(files))]))
    return path


def flat(root, files):
    return folder(root, {f"{label(name)}_{n}.jpg": files[name] for n, name in enumerate(files)})


def csv_list(root, files):
    folder(root, {f"pile/{number}.jpg": data for number, data in enumerate(files.values())})
    rows = "".join(f"pile\\{number}.jpg;{label(name)}\r\n" for number, name in enumerate(files))
    (root / "list.csv").write_bytes(f"\ufeffPath;Identity\r\n{rows}".encode())
    return root / "list.csv"


def pile(files):
    """Files whose names tell nothing, with their labels."""
    return [(f"gpu{n % 2}_{n}.jpg", label(name), files[name]) for n, name in enumerate(files)]


def lined(name, line, header=""):
    """A pile, and a file with a line for each image."""

    def write(root, files):
        text = "".join(f"{line.format(path, who)}\n" for path, who, _ in pile(files))
        folder(root, {path: data for path, _, data in pile(files)})
        (root / name).write_text(header + text)
        return root if name.startswith("metadata") else root / name

    return write


def with_json(files):
    notes = {f"{path[:-4]}.json": b'{"id": 1, "label": %d}' % who for path, who, _ in pile(files)}
    return {path: data for path, _, data in pile(files)} | notes


def paths_parquet(root, files):
    folder(root, {path: data for path, _, data in pile(files)})
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    images = pa.array([{"bytes": None, "path": path} for path, _, _ in pile(files)], kind)
    table = pa.table({"image": images, "label": list(map(label, files))})
    pq.write_table(table, root / "train.parquet")
    return root / "train.parquet"


def cut(path, names):
    """As `split` does."""
    data = path.read_bytes()
    path.unlink()
    step = len(data) // len(names) + 1
    return folder(path.parent, {name: data[n * step :][:step] for n, name in enumerate(names)})


def split_zips(root, files):
    for odd in (0, 1):
        part = {name: data for name, data in files.items() if label(name) % 2 == odd}
        zip_file(root / f"subjects_{odd}_imgs.zip", part)
    return root


def _zipped(layout, method=zipfile.ZIP_DEFLATED):
    return lambda root, files: zip_file(root / "a.zip", under("set", layout(files)), method)


def _tarred(compression):
    return lambda root, files: tar_file(root / "a.tar", under("./set", files), compression)


CONTAINERS = {
    "folder": folder,
    "flat folder": flat,
    "CSV list": csv_list,
    "list without a header": lined("train.txt", "{} {}"),
    "metadata.csv": lined("metadata.csv", "{},{}", "file_name,label\n"),
    "metadata.jsonl": lined("metadata.jsonl", '{{"file_name": "{}", "label": {}}}'),
    "JSON labels": lambda root, files: folder(root, with_json(files)),
    "zip, stored": _zipped(dict, zipfile.ZIP_STORED),
    "zip, deflated": _zipped(dict),
    "several zips": split_zips,
    "tar": _tarred(""),
    "tar, gzip": _tarred("gz"),
    "tar, bzip2": _tarred("bz2"),
    "tar, xz": _tarred("xz"),
    "tar, gzip, in pieces": lambda root, files: cut(
        _tarred("gz")(root, files), ["faces.00", "faces.01", "faces.02"]
    ),
    "RecordIO, CASIA": lambda root, files: folder(root, casia_files(files)),
    "RecordIO, face2rec2": lambda root, files: folder(root, casia_files(files, arrays=True)),
    "RecordIO, im2rec": lambda root, files: folder(root, im2rec_files(files)) / "train.rec",
    "RecordIO, DCFace": lambda root, files: folder(root, dcface_files(files)),
    "RecordIO, no index": lambda root, files: folder(root, without_index(casia_files(files))),
    "RecordIO in a stored zip": _zipped(casia_files, zipfile.ZIP_STORED),
    "RecordIO in a deflated zip": _zipped(dcface_files),
    "RecordIO in a zip, no index": _zipped(lambda files: without_index(dcface_files(files))),
    "WebDataset": webdataset,
    "WebDataset, gzip": partial(webdataset, compression="gz"),
    "WebDataset, JSON": lambda root, files: tar_file(root / "00000.tar", with_json(files)),
    "Parquet": hugging_face,
    "Parquet of paths": paths_parquet,
    "Parquet, one row group": partial(hugging_face, group_rows=1 << 24),
    "LMDB": hsface,
    "LMDB, with features": partial(hsface, features=True),
}
