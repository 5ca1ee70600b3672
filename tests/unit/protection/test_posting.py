import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from haa_engine import Box, Face, Method, Photo, preset, term
from haa_engine.images.resample import ResizeKernel
from haa_engine.images.tensors import tensor_to_pixels
from haa_engine.protection.augmentation import EotTransform
from haa_engine.protection.photo_state import PhotoState
from haa_engine.protection.posting import JPEG_QUALITIES, Posting, post_and_crop
from haa_engine.protection.target_faces import build_target_faces
from haa_engine.protection.view_sample import ViewSample
from haa_engine.protection.views import TIGHTEST_FACE_SCALE, WIDEST_FACE_SCALE, plan_face_views

from support import tiny
from support.loops import CPU, FixedFaces, build_pgd, build_photo_state, compute_view_gradients


def create_flat_photo(width, height):
    return Photo(np.broadcast_to(np.uint8([90, 120, 150]), (height, width, 3)), "flat.png")


def test_sample_covers_sites_qualities_grids_and_kernels():
    generator = torch.Generator().manual_seed(0)
    photo = create_flat_photo(4000, 3000)
    postings = [Posting.sample(photo, Box(0, 0, 1000, 1000), 512, generator) for _ in range(400)]
    assert {posting.posted_size for posting in postings} == {270, 400, 512, 1000}
    assert {posting.jpeg_quality for posting in postings} == set(JPEG_QUALITIES)
    assert {posting.kernel for posting in postings} == set(ResizeKernel)
    assert len({posting.grid_offset for posting in postings}) > 150


def test_apply_matches_pillow_path():
    photo = tiny.create_photo(160, 160)
    window = Box(0, 0, 160, 160)
    perturbation = build_photo_state(photo, preset()).perturbation
    posting = Posting(160, 75, (0, 0), ResizeKernel.BICUBIC, 96)
    actual = tensor_to_pixels(ViewSample(perturbation, window, None, EotTransform(), [], posting=posting).render())
    expected = post_and_crop(photo, window, 96).astype(int)
    unposted = tensor_to_pixels(perturbation.render(window, size=96))
    assert np.abs(actual - expected).mean() < 0.2 * np.abs(unposted - expected).mean()


def test_backpropagate_posting_equals_autograd_through_render():
    photo = tiny.create_photo(120, 100)
    perturbation = build_photo_state(photo, preset(), view_size=64).perturbation
    posting = Posting(80, 70, (3, 9), ResizeKernel.LANCZOS, 64)
    sample = ViewSample(perturbation, Box(10.5, 5, 100.5, 95), None, EotTransform(), [], posting=posting)
    view_gradient = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(0))
    region, actual = perturbation.backproject([(sample.window, sample.backpropagate_posting(view_gradient))])
    perturbation.delta.requires_grad_()
    (expected,) = torch.autograd.grad(sample.render(), perturbation.delta, view_gradient)
    assert torch.cosine_similarity(actual.flatten(), expected[region].flatten(), 0) > 0.95


def test_any_framing_spans_tight_face_to_head_and_shoulders():
    generator = torch.Generator().manual_seed(0)
    face_box = Box(900, 900, 1100, 1100)
    (view,) = plan_face_views(2000, 2000, [face_box])
    windows = [view.sample_any_framing(generator, 2000, 2000) for _ in range(300)]
    scales = [window.width / face_box.width for window in windows]
    assert (min(scales), max(scales)) == pytest.approx((TIGHTEST_FACE_SCALE, WIDEST_FACE_SCALE), rel=0.03)
    assert all(window.contains(*face_box[:2]) and window.contains(*face_box[2:]) for window in windows)


class FaceStub:
    def __init__(self, box):
        self.box = box


@settings(max_examples=15)
@given(st.integers(200, 2500), st.integers(200, 2500), st.floats(0.03, 0.9), st.floats(0, 1), st.integers(0, 2**32))
def test_posted_view_of_flat_photo_is_flat_for_any_geometry(width, height, face_fraction, position, seed):
    """A cell that is wider than the resampling kernel would leave a view pixel without weights."""
    photo = create_flat_photo(width, height)
    side = face_fraction * min(width, height)
    face_box = Box.from_center(side / 2 + position * (width - side), side / 2 + position * (height - side), side)
    state = PhotoState.create(photo, [FaceStub(face_box)], 64, preset(), CPU.device)
    generator = torch.Generator().manual_seed(seed)
    for cycle_index in range(12):
        window = state.sample_window(cycle_index, generator)
        posting = Posting.sample(photo, window, 64, generator)
        view = ViewSample(state.perturbation, window, None, EotTransform(), [], posting=posting).render()
        assert np.abs(tensor_to_pixels(view) - photo.pixels[0, 0].astype(int)).max() <= 2


def test_default_preset_posts_every_view_of_every_step(models):
    pgd = build_pgd(models, [tiny.create_photo()], preset(steps=4))
    samples = [view.sample for step in range(4) for view in compute_view_gradients(pgd, step)]
    assert len(samples) > 8
    assert all(sample.posting for sample in samples)


def test_method_without_posting_renders_directly(models):
    pgd = build_pgd(models, [tiny.create_photo()], Method(terms=[term("latent")]))
    assert [view.sample.posting for view in compute_view_gradients(pgd)] == [None]


@pytest.mark.parametrize("edit_chance", [0, 1])
@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_face_view_is_turned_upright_with_its_alignment(models, quarter_turns, edit_chance):
    landmarks = (50, 52), (78, 52), (64, 66), (53, 80), (75, 80)
    face = Face(Box(40, 34, 88, 94), 1.0, landmarks).rotate(quarter_turns, 128, 128)
    pixels = np.zeros((128, 128, 3), np.uint8)
    pixels[:64] = 255  # The upper half of the upright face is white.
    photo = Photo(np.ascontiguousarray(np.rot90(pixels, quarter_turns)), "turned.png")
    method = Method(terms=[term("pixel_identity")], posting=True, edit_chance=edit_chance, view_size=64)
    pgd = build_pgd(models, [photo], method, detector=FixedFaces())
    recognizers = [network.recognizer for network in pgd.objective.loaded_models.recognizers.values()]
    (faces,) = build_target_faces([photo], [[face]], recognizers)
    state = PhotoState.create(photo, faces, 64, method, CPU.device)
    for _ in range(4):
        sample = pgd.sampler.sample_view(state)
        view = sample.transform.apply(sample.render())
        for image in (view, sample.faces[0].align(view)):
            quarter = image.shape[1] // 4
            assert image[:, quarter].mean() > 0.7 and image[:, -quarter].mean() < 0.1
