"""An image file's bytes to upright 8-bit RGB, whole or not at all."""

import io
import math
import re
import warnings
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps

from curation.arrays import Pixels

MAX_PIXELS = 64_000_000
# Pillow knows more, but some of the rest (EPS) run another program on the file.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "PPM", "TIFF", "GIF", "AVIF", "JPEG2000")
PNG_END = b"IEND\xaeB`\x82"
PNG_BIT_DEPTH_AT = 24
# libjpeg's words for picture data that is missing or wrong. It would carry on and paint grey.
JPEG_DAMAGE = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST", re.I)

# Pillow warns on stderr about odd metadata and large headers. Each file gets a status instead.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Decoded(NamedTuple):
    pixels: Pixels
    plain: bool
    """An upright, opaque 8-bit JPEG or PNG: every trainer's loader gives these same pixels."""


def decode(data: bytes | None) -> Decoded | None:
    """Decode a file. None if it is no image, is cut off or damaged, or is over `MAX_PIXELS`."""
    if not data:
        return None
    try:
        return _decode(data)
    except MemoryError:  # The machine's trouble must not be stored as the image's.
        raise
    except Exception:  # Pillow's plugins raise a dozen types on bad bytes.
        return None


def is_too_large(data: bytes) -> bool:
    """Whether its header gives more than `MAX_PIXELS`."""
    try:
        return math.prod(Image.open(io.BytesIO(data), formats=FORMATS).size) > MAX_PIXELS
    except Exception as error:
        return isinstance(error, Image.DecompressionBombError)


def _decode(data: bytes) -> Decoded | None:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if not 0 < image.width * image.height <= MAX_PIXELS:
        return None
    if image.format == "PNG" and data.rfind(PNG_END) < 0:
        return None
    upright = image.getexif().get(ExifTags.Base.Orientation) not in range(2, 9)
    plain = upright and image.mode in ("RGB", "L") and not image.has_transparency_data

    if image.format in ("JPEG", "MPO"):
        try:
            pixels = simplejpeg.decode_jpeg(data, "RGB", strict=True)
        except ValueError as error:
            if JPEG_DAMAGE.search(str(error)):
                return None
        else:
            if plain:
                return Decoded(pixels, True)
    else:
        plain = plain and image.format == "PNG" and data[PNG_BIT_DEPTH_AT] == 8

    image.load()
    return Decoded(_rgb(image if upright else ImageOps.exif_transpose(image)), plain)


def _rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        # Black is also what alignment puts beyond a photo's edge.
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey. Pillow's own conversion clips it, which turns the picture white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
    return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
