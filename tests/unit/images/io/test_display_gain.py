import struct

import numpy as np
import pytest

from haa_engine import Photo, save_photo
from haa_engine.images.io import icc
from haa_engine.images.io.reader import decode_photo

from support.image_files import (
    COLUMN_INDICES,
    P3_PRIMARIES,
    ROW_INDICES,
    SRGB_PROFILE,
    build_gamma_profile,
    encode_image,
    render_in_viewer,
)

BUDGET_LEVELS = 8
PROPHOTO_PRIMARIES = (0.3457, 0.3585, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)
REC_2020_PRIMARIES = (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046)
GRAY_RAMP = (COLUMN_INDICES * 3 + ROW_INDICES % 3).astype(np.uint8)
COLOR_RAMP = np.dstack([GRAY_RAMP, GRAY_RAMP * 0.9, GRAY_RAMP * 0.8]).astype(np.uint8)


def build_linear_lookup_table_profile():
    """Return linear sRGB as an A2B0 table with two grid points on each axis, and no tone curve tags."""
    colorants = icc._decode_colorants(icc._build_colorant_tags(icc.SRGB_PRIMARIES))
    grid = (np.array(list(np.ndindex(2, 2, 2))) @ colorants * 2**15).round().astype(">u2").tobytes()
    identity_curves = struct.pack(">6H", *[0, 65535] * 3)
    header = b"mft2" + struct.pack(">4x3Bx", 3, 3, 2) + icc._encode_s15_fixed16(np.eye(3).ravel()) + b"\0\2\0\2"
    table = header + identity_curves + grid + identity_curves
    return icc._serialize_profile(b"\2\x10", b"scnrRGB XYZ ", bytes(4), {b"A2B0": table})


AMPLIFYING_PROFILES = {
    "linear": (COLOR_RAMP, build_gamma_profile(1)),
    "gamma-1.8": (COLOR_RAMP, build_gamma_profile(1.8)),
    "linear-gray": (GRAY_RAMP, build_gamma_profile(1, None)),
    "linear-lookup-table": (COLOR_RAMP, build_linear_lookup_table_profile()),
    "linear-rec-2020": (COLOR_RAMP, build_gamma_profile(1, REC_2020_PRIMARIES)),
    "prophoto": (COLOR_RAMP, build_gamma_profile(1.8, PROPHOTO_PRIMARIES)),
}


def perturb_by_budget(pixels, is_grayscale):
    signs = np.random.default_rng(0).choice([-1, 1], (*pixels.shape[:2], 1 if is_grayscale else 3))
    return (pixels + BUDGET_LEVELS * signs).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("case", AMPLIFYING_PROFILES)
@pytest.mark.parametrize("source", ["file", "array"])
def test_viewer_shows_no_change_beyond_budget(tmp_path, case, source):
    pixels, profile = AMPLIFYING_PROFILES[case]
    content = encode_image("TIFF", pixels, icc_profile=profile)
    if source == "file":
        photo = decode_photo(tmp_path / "a", content)
    else:
        photo = Photo(np.broadcast_to(np.atleast_3d(pixels), COLOR_RAMP.shape), icc_profile=profile)
    perturbed = photo.with_pixels(perturb_by_budget(photo.pixels, photo.is_grayscale))

    clean_view, perturbed_view = (render_in_viewer(save_photo(p, tmp_path).read_bytes()) for p in (photo, perturbed))

    assert np.abs(perturbed_view - clean_view).max() <= BUDGET_LEVELS
    assert np.abs(clean_view - render_in_viewer(content)).mean() < 1


@pytest.mark.parametrize(
    "profile",
    [
        SRGB_PROFILE,
        icc.build_profile_from_primaries(P3_PRIMARIES),
        build_gamma_profile(2.2, icc.ADOBE_RGB_PRIMARIES),
        build_gamma_profile(2.2, None),
    ],
    ids=["srgb", "display-p3", "adobe-rgb", "gray-2.2"],
)
def test_display_profile_and_its_pixels_are_kept(tmp_path, profile):
    pixels = GRAY_RAMP if icc.get_profile_color_space(profile) == "GRAY" else COLOR_RAMP
    photo = decode_photo(tmp_path / "a", encode_image("PNG", pixels, icc_profile=profile))
    assert photo.icc_profile == profile
    assert (photo.pixels == np.atleast_3d(pixels)).all()


def test_linear_profile_keeps_displayable_gamut(tmp_path):
    content = encode_image("PNG", COLOR_RAMP, icc_profile=build_gamma_profile(1, P3_PRIMARIES))
    assert decode_photo(tmp_path / "a", content).icc_profile == icc.build_profile_from_primaries(P3_PRIMARIES)
