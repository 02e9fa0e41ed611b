import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from curation.images.decode import MAX_PIXELS, decode
from curation.images.prepare import Preparation
from tests.images.material import saved

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8), (112, 112))
GREY = PICTURE[..., 0]
# pytest resets the filter that `decode` sets on import.
pytestmark = pytest.mark.filterwarnings(r"ignore:::PIL\..*")
FILES = {
    form: saved(PICTURE, form) for form in ("JPEG", "PNG", "WEBP", "BMP", "PPM", "TIFF", "GIF")
} | {"progressive": saved(PICTURE, "JPEG", progressive=True)}


def error(data, expected):
    pixels = decode(data).pixels
    assert pixels.dtype == np.uint8 and pixels.shape == (*expected.shape[:2], 3)
    return np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "BMP", "PPM", "TIFF", "GIF"])
def test_red_stays_red(form):
    red = np.full((20, 30, 3), (255, 0, 0), np.uint8)
    assert error(saved(red, form), red) < 2


@pytest.mark.parametrize(
    ("mode", "form", "most"),
    [("RGBA", "PNG", 0), ("RGBA", "TIFF", 0), ("CMYK", "TIFF", 0), ("CMYK", "JPEG", 2)],
)
def test_colour_modes_give_the_picture(mode, form, most):
    assert error(saved(Image.fromarray(PICTURE).convert(mode), form), PICTURE) <= most


def test_palette_and_grey_become_three_channels():
    assert error(saved(Image.fromarray(PICTURE).quantize(256)), PICTURE) < 6
    assert error(saved(Image.fromarray(GREY).convert("LA")), GREY) == 0
    assert error(saved(GREY, "PPM"), GREY) == 0
    assert error(saved(GREY, "JPEG"), GREY) < 1
    assert error(saved(GREY > 127), (GREY > 127) * 255) == 0


def test_transparency_is_laid_over_black():
    half = np.full((4, 4, 4), (200, 100, 50, 128), np.uint8)
    assert decode(saved(half)).pixels[0, 0].tolist() == [100, 50, 25]
    keyed = decode(saved(half[..., :3], transparency=(200, 100, 50)))
    assert not keyed.pixels.any() and not keyed.plain


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_a_sixteen_bit_ramp_is_scaled(form):
    ramp = np.linspace(0, 65535, 256).astype(np.uint16)[None]
    assert error(saved(ramp, form), np.arange(256)[None]) == 0


def test_other_depths_are_scaled():
    deep = cv2.imencode(".png", PICTURE[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
    assert error(deep, PICTURE) == 0 and not decode(deep).plain
    assert error(saved(GREY / np.float32(255), "TIFF"), GREY) == 0
    assert error(b"P5 2 1 1023\n" + struct.pack(">2H", 1023, 512), np.array([[255, 128]])) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("tag", "turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(form, tag, turns):
    upright = PICTURE[:, :80]
    exif = Image.Exif()
    exif[0x0112] = tag
    data = saved(np.rot90(upright, turns), form, exif=exif)
    assert error(data, upright) < 4
    assert decode(data).plain == (tag == 1 and form in ("JPEG", "PNG"))


@given(st.sampled_from(list(FILES)), st.floats(0, 1, exclude_max=True))
def test_a_cut_off_file_is_never_half_decoded(form, share):
    data = FILES[form]
    cut = decode(data[: int(len(data) * share)])
    assert cut is None or np.array_equal(cut.pixels, decode(data).pixels)


@given(st.sampled_from(list(FILES)), st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_damage_never_raises(form, at, junk):
    decoded = decode(FILES[form][:at] + junk + FILES[form][at + len(junk) :])
    assert decoded is None or (decoded.pixels.dtype, decoded.pixels.shape[2]) == (np.uint8, 3)


def test_broken_files_are_unreadable_and_silent(capfd):
    jpeg = FILES["JPEG"]
    half = jpeg[: len(jpeg) // 2]
    # Pillow alone would paint the missing half of the first two grey.
    broken = [
        half + b"\xff\xd9",
        half + bytes(len(jpeg)),
        half,
        FILES["PNG"][:-6],
        b"",
        b"hi",
        None,
    ]
    assert [Preparation().prepare(data) for data in broken] == ["unreadable"] * len(broken)
    assert capfd.readouterr() == ("", "")


def test_harmless_oddities_of_a_jpeg_are_read():
    jpeg = FILES["JPEG"]
    for odd in (jpeg + b"trailer", jpeg[:-2] + b"\1" * 30 + jpeg[-2:]):
        assert error(odd, decode(jpeg).pixels) == 0


@pytest.mark.parametrize("side", [8_001, 10_000, 60_000])
def test_the_pixel_limit_is_checked_before_decoding(side, monkeypatch):
    assert side * side > MAX_PIXELS
    header = b"IHDR" + struct.pack(">2I", side, side) + FILES["PNG"][24:29]
    bomb = FILES["PNG"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["PNG"][33:]
    # `decode` lets MemoryError through, so any attempt to allocate the picture shows.
    monkeypatch.setattr(Image.core, "new", lambda *_: (_ for _ in ()).throw(MemoryError))
    assert decode(bomb) is None
    with pytest.raises(MemoryError):
        decode(FILES["PNG"])


def test_only_bytes_that_need_no_change_are_unchanged():
    def unchanged(data, **choices):
        return Preparation(**choices).prepare(data).unchanged

    assert unchanged(FILES["JPEG"]) and unchanged(FILES["PNG"]) and unchanged(saved(GREY, "JPEG"))
    assert not unchanged(FILES["WEBP"])
    assert not unchanged(FILES["PNG"], swap_colours=True)
    assert not unchanged(saved(PICTURE[:, :96]))
    assert not unchanged(saved(Image.fromarray(PICTURE).convert("RGBA")))
