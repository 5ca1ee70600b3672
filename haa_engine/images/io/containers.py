"""Byte-level parsing of image containers: color fields that Pillow does not expose, and metadata that it rejects."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image, PngImagePlugin

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_CHUNK_OVERHEAD_BYTES = 12  # Length, type and CRC.
PNG_IMAGE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
PNG_METADATA_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"eXIf", b"pHYs")
PNG_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
PNG_TEXT_KEYWORDS = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"Author\0", b"Copyright\0")

JPEG_SIGNATURE = b"\xff\xd8\xff"
JPEG_START_OF_IMAGE = b"\xff\xd8"
JPEG_START_OF_SCAN_MARKER = 0xDA
JPEG_FIRST_METADATA_MARKER = 0xE0

# The ancestors of a `colr` box in AVIF and JPEG 2000, each with the byte count that precedes its children.
COLOR_BOX_ANCESTORS = {b"meta": 4, b"iprp": 0, b"ipco": 0, b"jp2h": 0}
JPEG_2000_ICC_METHODS = (b"\2", b"\3")

BMP_FILE_HEADER_BYTES = 14
BMP_V5_HEADER_BYTES = 124
BMP_EMBEDDED_PROFILE = b"DEBM"


class CodePoints(NamedTuple):
    """The color primaries and the transfer characteristics, as numbered in ITU-T H.273."""

    primaries: int
    transfer: int


def strip_malformed_metadata(content: bytes) -> bytes:
    """Return a PNG, JPEG or AVIF file without the metadata that is malformed or oversized; other files unchanged.

    Viewers skip such metadata, whereas Pillow rejects the whole file.
    """
    if content.startswith(PNG_SIGNATURE):
        return _strip_png_chunks(content)
    if content.startswith(JPEG_SIGNATURE) and not _can_open(content, "JPEG"):
        return _strip_jpeg_segments(content)
    if content[4:11] == b"ftypavi" and not _can_open(content, "AVIF"):
        # Changing the item's type hides it without moving any offset.
        return re.sub(rb"(infe.{8})Exif", rb"\1skip", content, count=1, flags=re.DOTALL)
    return content


def read_code_points(content: bytes) -> CodePoints | None:
    """Return the `cICP` chunk of a PNG file or the `nclx` box of an AVIF file, if present."""
    if content.startswith(PNG_SIGNATURE):
        for chunk_type, chunk in _iterate_png_chunks(content):
            if chunk_type == b"cICP" and len(chunk) == PNG_CHUNK_OVERHEAD_BYTES + 4:
                return CodePoints(chunk[8], chunk[9])
        return None
    for payload in _iterate_color_boxes(memoryview(content)):
        if payload[:4] == b"nclx" and len(payload) >= 8:
            return CodePoints(*struct.unpack_from(">HH", payload, 4))
    return None


def read_png_frame_count(content: bytes) -> int:
    """Return the number of images in a PNG file: its default image, and the animation frames that follow it."""
    chunk_types = [chunk_type for chunk_type, _ in _iterate_png_chunks(content)]
    return 1 + chunk_types[chunk_types.index(b"IDAT") :].count(b"fcTL")


def read_jpeg_2000_profile(content: bytes) -> bytes | None:
    """Return the ICC profile embedded in a JPEG 2000 file, if any."""
    for payload in _iterate_color_boxes(memoryview(content)):
        if payload[:1] in JPEG_2000_ICC_METHODS:
            return payload[3:]
    return None


def read_bmp_profile(content: bytes) -> bytes | None:
    """Return the ICC profile embedded in a BMP file with a version 5 header, if any."""
    header = content[BMP_FILE_HEADER_BYTES : BMP_FILE_HEADER_BYTES + BMP_V5_HEADER_BYTES]
    if header[:1] != bytes([BMP_V5_HEADER_BYTES]) or header[56:60] != BMP_EMBEDDED_PROFILE:
        return None
    offset, size = struct.unpack_from("<II", header, 112)
    start = BMP_FILE_HEADER_BYTES + offset
    return content[start : start + size]


def _can_open(content: bytes, format_name: str) -> bool:
    try:
        with Image.open(io.BytesIO(content), formats=[format_name]):
            return True
    except (OSError, ValueError, RuntimeError, TypeError):
        return False


def _strip_jpeg_segments(content: bytes) -> bytes:
    """Test each metadata segment by inserting it into a valid JPEG, and drop those that make it unreadable."""
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "JPEG")
    valid_body = buffer.getvalue().removeprefix(JPEG_START_OF_IMAGE)
    kept_segments = [JPEG_START_OF_IMAGE]
    offset = len(JPEG_START_OF_IMAGE)
    while offset + 4 < len(content) and content[offset] == 0xFF and content[offset + 1] != JPEG_START_OF_SCAN_MARKER:
        length = int.from_bytes(content[offset + 2 : offset + 4], "big")
        segment = content[offset : offset + 2 + length]
        if segment[1] < JPEG_FIRST_METADATA_MARKER or _can_open(JPEG_START_OF_IMAGE + segment + valid_body, "JPEG"):
            kept_segments.append(segment)
        offset += len(segment)
    return b"".join([*kept_segments, content[offset:]])


def _strip_png_chunks(content: bytes) -> bytes:
    """Keep the image data, and the valid metadata chunks that the engine reads."""
    kept_chunks = [
        chunk
        for chunk_type, chunk in _iterate_png_chunks(content)
        if chunk_type in PNG_IMAGE_CHUNKS or _is_usable_png_metadata(chunk_type, bytes(chunk))
    ]
    return b"".join([PNG_SIGNATURE, *kept_chunks])


def _iterate_png_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type, and the whole chunk including its length, type and CRC."""
    remaining = memoryview(content)[len(PNG_SIGNATURE) :]
    while len(remaining) >= 8:
        data_size, chunk_type = struct.unpack_from(">I4s", remaining)
        chunk_size = data_size + PNG_CHUNK_OVERHEAD_BYTES
        yield chunk_type, remaining[:chunk_size]
        remaining = remaining[chunk_size:]


def _is_usable_png_metadata(chunk_type: bytes, chunk: bytes) -> bool:
    is_known_text = chunk_type in PNG_TEXT_CHUNKS and chunk[8:].startswith(PNG_TEXT_KEYWORDS)
    if chunk_type not in PNG_METADATA_CHUNKS and not is_known_text:
        return False
    if chunk[-4:] != struct.pack(">I", zlib.crc32(chunk[4:-4])):
        return False
    try:
        PngImagePlugin.PngStream(io.BytesIO(chunk[8:])).call(chunk_type, 0, len(chunk) - PNG_CHUNK_OVERHEAD_BYTES)
    except (ValueError, SyntaxError, IndexError, struct.error):
        return False
    return True


def _iterate_color_boxes(remaining: memoryview) -> Iterator[bytes]:
    """Yield the payload of each `colr` box."""
    while len(remaining) >= 8:
        size, box_type = struct.unpack_from(">I4s", remaining)
        if size < 8:  # Only the box of the image data, which comes last, encodes its size differently.
            return
        if box_type == b"colr":
            yield bytes(remaining[8:size])
        elif box_type in COLOR_BOX_ANCESTORS:
            yield from _iterate_color_boxes(remaining[8 + COLOR_BOX_ANCESTORS[box_type] : size])
        remaining = remaining[size:]
