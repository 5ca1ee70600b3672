import torch

from haa_engine import Method, preset

from support import tiny
from support.loops import FixedFaces, build_pgd, compute_gradients


def test_face_reward_is_zero_without_face_and_other_terms_apply(models):
    photos = [tiny.create_photo()]
    without_face = compute_gradients(build_pgd(models, photos, Method(), detector=FixedFaces()))
    assert torch.equal(without_face, compute_gradients(build_pgd(models, photos, Method(face_reward_weight=0))))
    assert not torch.equal(without_face, compute_gradients(build_pgd(models, photos, Method())))


def test_face_availability_withholds_faces_from_some_views(models):
    method = preset("partial-detection", denoising_weight=0, image_reward_weight=0)
    gradients = compute_gradients(build_pgd(models, [tiny.create_photo()] * 4, method), steps=10)
    is_zero = ~gradients.flatten(1).any(1)
    assert 0.2 < is_zero.float().mean() < 0.6
