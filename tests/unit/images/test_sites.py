from hypothesis import given
from hypothesis import strategies as st

from haa_engine.images.sites import SITES


@given(st.sampled_from(list(SITES.values())), st.integers(200, 6000), st.integers(200, 6000))
def test_compute_sizes_returns_largest_accepted_size(site, width, height):
    (scaled_width, scaled_height), (canvas_width, canvas_height) = site.compute_sizes(width, height)
    min_ratio, max_ratio = site.aspect_ratio_range
    assert scaled_width <= canvas_width <= site.max_width
    assert scaled_height <= canvas_height <= site.max_height
    assert min_ratio <= canvas_width / canvas_height <= max_ratio
    if (scaled_width, scaled_height) != (width, height):
        assert canvas_width >= site.max_width - 1 or canvas_height == site.max_height
    assert abs(scaled_width * height - scaled_height * width) <= max(width, height)
