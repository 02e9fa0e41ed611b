"""InsightFace's verification packs: one pickle of 2P encoded images and P booleans."""

import io
import pickle
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from curation.errors import InputError

FIRST_BYTES = (b"\x80", b"((l", b"(l", b"(]", b"]q")
"""How a pickled list or tuple begins, in every protocol."""
_UNUSED_OPCODES = b"".join(
    [pickle.DICT, pickle.SETITEM, pickle.SETITEMS, pickle.ADDITEMS, pickle.FROZENSET]
)


class _Array:
    """Stands in for a NumPy array, whose own unpickling trusts the sizes and types it is given."""

    def __init__(self, data: object = None, dtype: object = None) -> None:
        self.data, self.dtype = data, dtype

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype, self.data = state[-3], state[-1]

    def values(self) -> np.ndarray:
        if not isinstance(self.dtype, _Type) or not isinstance(self.data, bytes | bytearray):
            raise TypeError("an array does not hold plain numbers")
        return np.frombuffer(self.data, self.dtype.order + self.dtype.code)


class _Type:
    def __init__(self, code: str | bytes) -> None:
        self.code, self.order = _text(code), "|"
        if self.code not in ("b1", "u1", "i1", "i2", "i4", "i8", "f4", "f8"):
            raise TypeError("an array does not hold plain numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if _text(state[1]) == ">" else "<"


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


class _Unpickler(pickle._Unpickler):
    """Calls nothing that the file names. Python's, since C's allocates whatever a file asks."""

    dispatch: ClassVar[dict[int, Any]] = {
        **{
            code: load
            for code, load in pickle._Unpickler.dispatch.items()
            if code not in _UNUSED_OPCODES
        },
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]],
    }

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")
        self.name = name
        latin = cache(str.encode)

        def as_bytes(value: Any = b"", _encoding: object = None) -> bytes:
            return value if isinstance(value, bytes) else latin(value, "latin-1")

        self.stand_ins: dict[str, Callable[..., object]] = {
            "numpy.ndarray": lambda: None,
            "numpy.dtype": lambda code, *_: _Type(code),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda dtype, data: _Array(data, dtype),
            "numpy.core.numeric._frombuffer": lambda data, dtype, *_: _Array(data, dtype),
            "_codecs.encode": as_bytes,
            "builtins.bytes": as_bytes,
            "builtins.bytearray": as_bytes,
        }

    def find_class(self, module: str, name: str) -> Any:
        spelled = f"{module}.{name}"
        usual = spelled.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if usual not in self.stand_ins:
            raise InputError(
                f"{self.name} names the class or function {spelled[:200]!r}, which could "
                "run code. A verification pack holds only lists, bytes, booleans and NumPy arrays."
            )
        return self.stand_ins[usual]


def read_pack(data: bytes, name: str) -> tuple[list[bytes], list[bool]]:
    """The encoded images, two for each pair, and whether each pair is one person."""
    try:
        images, same = _Unpickler(data, name).load()
        if not isinstance(images, list | tuple):
            raise TypeError("its images are not a list")
        image_bytes = cache(_image)
        images = [
            image_bytes(image) if isinstance(image, _Array) else _image(image) for image in images
        ]
        same = [_truth(one) for one in (same.values() if isinstance(same, _Array) else same)]
    except InputError:
        raise
    except Exception as error:  # A damaged pickle raises almost any type.
        raise InputError(
            f"{name} is not a verification pack, or is damaged or cut short. Expected a pickled "
            "list of encoded images and a list of booleans. Download or write it again."
        ) from error
    if len(images) != 2 * len(same):
        raise InputError(
            f"{name} has {len(images):,} images and {len(same):,} labels. "
            "A verification pack has two images for each label."
        )
    return images, same


def write_pack(path: Path, images: Sequence[bytes], same: Sequence[bool]) -> None:
    with path.open("wb") as file:
        pickle.dump((list(images), list(same)), file, protocol=4)


def _image(value: object) -> bytes:
    if isinstance(value, _Array) and value.values().itemsize == 1:
        value = value.data
    if not isinstance(value, bytes):
        raise TypeError("an image is not bytes")
    return value


def _truth(value: Any) -> bool:
    value = value.values().item() if isinstance(value, _Array) else value
    return bool([0, 1].index(value))
