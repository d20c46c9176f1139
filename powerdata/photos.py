"""Photos as bytes and as upright 8-bit RGB arrays."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile
from zlib_ng import zlib_ng

from powerdata import limits
from powerdata.depth import in_8_bits
from powerdata.errors import PowerdataError, Unreadable
from powerdata.shots import Made, Order, Photo, Pixels, digest

SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"})
JPEG_QUALITY = 95

_FORMATS = (JpegImageFile.format, PngImageFile.format, TiffImageFile.format, WebPImageFile.format, BmpImageFile.format)
_MARKS: dict[Made, bytes] = {"tile": b"powerdata tile", "augmented": b"powerdata augmented image"}
_RESTORE = "Copy the photo again from the camera or a backup."
# libjpeg carries on after these and fills the rest with grey; its other warnings leave the pixels whole.
_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_READING = ContextVar("reading", default=False)


def _check_size(size: tuple[int, int], pillows: Any = Image._decompression_bomb_check, **options: Any) -> None:
    """Apply our limit inside `opened`, and Pillow's anywhere else."""
    if _READING.get():
        require_size(*size)
    else:
        pillows(size, **options)


# Pillow's readers refuse 179 megapixels, and its setting for that would change the whole process.
Image._decompression_bomb_check = _check_size


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Open an image with Pillow, under our limit of pixels. What fails inside the block is reported as damage."""
    ours = _READING.set(True)
    try:
        with _identified(data) as image:
            yield image
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, IndexError, cv2.error) as error:
        raise _damaged(error) from None
    finally:
        _READING.reset(ours)


def require_size(width: int, height: int) -> None:
    """Refuse an image that is past the limits."""
    if width * height > limits.PIXELS or max(width, height) > limits.SIDE:
        limit = f"{limits.PIXELS // 10**6} megapixels and {limits.SIDE:,} px a side"
        raise Unreadable("too-many-pixels", f"it is {width}x{height}; the limit is {limit}.", "Cut it into parts.")


def probe(data: bytes) -> Photo:
    """Return what the header of a photo's file says, without decoding it."""
    with opened(data) as image:
        # Pillow's PNG reader decodes the whole image to look for a late EXIF chunk.
        exif = Image.Image.getexif(image)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        orientation = int(orientation) if orientation in range(2, 9) else 1
        # Pillow reports a TIFF's size upright already.
        width, height = image.size[::-1] if orientation > 4 and image.format != "TIFF" else image.size
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        made = next((made for made, mark in _MARKS.items() if mark in data[:80]), None) or ""
        return Photo(digest(data), width, height, kind, orientation, _taken(exif), _position(exif), len(data), made)


def probe_whole(data: bytes) -> Photo:
    """Read a photo's header, and refuse a file that is cut short. It is decoded only if its ending gives no answer."""
    photo = probe(data)
    if photo.format == "JPEG":
        ends = data.endswith(b"\xff\xd9") or data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
    else:
        ends = photo.format == "PNG" and data[-8:-4] == b"IEND"
    if not ends:
        decode(data, photo)
    return photo


def decode(data: bytes, photo: Photo | None = None, order: Order = "RGB", into: Pixels | None = None) -> Pixels:
    """Return the upright 8-bit pixels of a photo's file. `photo` is its header, where that is known.

    The result may lie in `into`, a flat array of three bytes or more for each pixel.
    """
    photo = photo or probe(data)
    if photo.format == "JPEG":
        try:
            # Repeating the colour samples, where smoothing them would blur them again, lets a tile keep the photo's.
            return _upright(simplejpeg.decode_jpeg(data, order, fastupsample=True, buffer=into), photo.orientation)
        except ValueError as error:
            if any(sign in str(error).lower() for sign in _DAMAGE):
                raise _damaged(error) from None
    with opened(data) as image:
        if _has_deep_colour(image, data):
            # OpenCV turns a TIFF upright itself.
            upright = Image.fromarray(_upright(_by_opencv(data), photo.orientation if photo.format == "PNG" else 1))
        else:
            upright = ImageOps.exif_transpose(image) if photo.orientation > 1 else image
        if upright.mode.startswith(("I", "F")):
            upright = Image.fromarray(in_8_bits(np.asarray(upright)))
        # Pillow would warn that it drops this.
        upright.info.pop("transparency", None)
        return np.array(np.asarray(upright.convert("RGB"))[..., :: 1 if order == "RGB" else -1], order="C")


def decode_reduced(data: bytes, photo: Photo, side: int) -> Pixels:
    """Do as `decode`, but let a JPEG come out up to eight times smaller while its longer side is `side` or more."""
    if photo.format == "JPEG" and (factor := max(photo.width, photo.height) // side) > 1:
        with suppress(ValueError, LookupError):
            height, width = (length // factor for length in simplejpeg.decode_jpeg_header(data)[:2])
            return _upright(simplejpeg.decode_jpeg(data, min_height=height, min_width=width), photo.orientation)
    return decode(data, photo)


def require_intact(data: bytes, photo: Photo) -> None:
    """Raise what `decode` would. Of a JPEG every block is read, and only its mean grey is worked out."""
    if photo.format == "JPEG":
        with suppress(ValueError):
            simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, min_factor=8)
            return
    decode(data, photo)


def read_photo(path: Path) -> Pixels:
    """Return the upright RGB pixels of a file, or raise an error that names it."""
    try:
        return decode(path.read_bytes())
    except Unreadable as error:
        raise PowerdataError(str(error.at(str(path)))) from None
    except FileNotFoundError:
        cure = "Put it back. If it is a dataset's image, `powerdata build` writes it again from the sources."
        raise PowerdataError(f"{path}: the file is missing.\n{cure}") from None


def encode(pixels: Pixels, suffix: str = ".jpg") -> bytes:
    """Encode RGB pixels as ".jpg" or ".png"."""
    if suffix == ".jpg":
        return bytes(simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, colorsubsampling="420"))
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def encode_mask(mask: Pixels) -> bytes:
    """Encode a mask of 0 and any other value as an 8-bit PNG of 0 and 255."""
    return encode_labels(np.negative((mask != 0).view(np.uint8)))


def encode_labels(values: Pixels, palette: bytes = b"") -> bytes:
    """Encode long runs of few values as an 8-bit PNG, grey or with an RGB `palette`. OpenCV takes six times as long."""
    height, width = values.shape
    # Each row starts with its filter type, 0 for none.
    rows = np.zeros((height, 1 + width), np.uint8)
    rows[:, 1:] = values
    packer = zlib_ng.compressobj(1, strategy=zlib_ng.Z_RLE)
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3 if palette else 0, 0, 0, 0)
    chunks = (
        header,
        *[b"PLTE" + palette] * bool(palette),
        b"IDAT" + packer.compress(rows.data) + packer.flush(),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(_png_chunk, chunks))


def marked(data: bytes, made: Made) -> bytes:
    """Return a JPEG or PNG that we encoded with a comment, by which a copy under any name is known as ours."""
    if data.startswith(b"\xff\xd8"):
        end, comment = 4 + int.from_bytes(data[4:6]), b"\xff\xfe" + (len(_MARKS[made]) + 2).to_bytes(2) + _MARKS[made]
    else:
        end, comment = 33, _png_chunk(b"tEXtComment\0" + _MARKS[made])
    # It follows the first segment, which has to stay first.
    return b"".join((data[:end], comment, memoryview(data)[end:]))


def is_plain_rgb(data: bytes) -> bool:
    """Is this a JPEG or PNG that every loader reads as three channels of 8 bits?"""
    with suppress(ValueError, LookupError):
        # Pillow takes ten times as long over a JPEG's header.
        return simplejpeg.decode_jpeg_header(data)[2] in ("YCbCr", "RGB")
    with opened(data) as image:
        plain_png = image.format == "PNG" and not _has_deep_colour(image, data) and "transparency" not in image.info
        return image.mode == "RGB" and (plain_png or image.format in ("JPEG", "MPO"))


def _png_chunk(content: bytes) -> bytes:
    return (len(content) - 4).to_bytes(4) + content + zlib_ng.crc32(content).to_bytes(4)


def _identified(data: bytes) -> Image.Image:
    """Do as `Image.open` for the formats that we read, and refuse an image that is too large."""
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts and accepts(data[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                image = factory(io.BytesIO(data), "")
                require_size(*image.size)
                return image
    if data.startswith((b"II*\0", b"MM\0*")):
        # Pillow has no mode for colour in floating point, nor for 64 bits.
        with suppress(KeyError, struct.error):
            tags = Image.Exif()
            tags.load(data)
            require_size(tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
            unusual = Image.fromarray(_by_opencv(data))
            unusual.format = "TIFF"
            return unusual
    raise Unreadable("photo-unreadable", "it is not a JPEG, PNG, TIFF, WebP or BMP image.", _RESTORE)


def _has_deep_colour(image: Image.Image, data: bytes) -> bool:
    """Has it 16 bits a colour? Pillow calls that RGB too, and keeps only the upper 8."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and data[24] == 16


def _by_opencv(data: bytes) -> Pixels:
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels cannot be decoded")
    colours = np.ascontiguousarray(values[..., 2::-1]) if values.ndim == 3 and values.shape[2] > 2 else values
    return np.asarray(colours, np.uint8) if colours.dtype == np.uint8 else in_8_bits(colours)


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    turned = cv2.transpose(pixels) if orientation > 4 else pixels
    axis = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return np.asarray(turned if axis is None else cv2.flip(turned, axis), np.uint8)


def _damaged(error: Exception) -> Unreadable:
    return Unreadable("photo-damaged", f"the image is cut short or damaged ({error}).", _RESTORE)


def _taken(exif: Image.Exif) -> float | None:
    with suppress(LookupError, ValueError, TypeError, OSError):
        text = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.strptime(text[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    return None


def _position(exif: Image.Exif) -> tuple[float, float] | None:
    with suppress(LookupError, ValueError, TypeError, ZeroDivisionError, OSError):
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        latitude, longitude = (
            sum(float(part) / 60**i for i, part in enumerate(gps[tag])) * (-1 if gps.get(tag - 1) in ("S", "W") else 1)
            for tag in (ExifTags.GPS.GPSLatitude, ExifTags.GPS.GPSLongitude)
        )
        # A camera without a fix writes zeros.
        if math.isfinite(latitude + longitude) and (latitude or longitude):
            return latitude, longitude
    return None
