import pytest
import torch

from haa_engine import Method, preset
from haa_engine.protection.pgd import PHOTOS_PER_CHUNK, apply_gradient_step
from haa_engine.runtime.memory import MemoryPlan

from support import tiny
from support.loops import build_pgd, compute_view_gradients, record_gradients

ZERO_WEIGHTS = {"denoising_weight": 0, "image_reward_weight": 0, "face_reward_weight": 0, "identity_weight": 0}


@torch.no_grad()
def measure_score(pgd, sample):
    """Return the only term's raw score under the sample's noise, signed so that lower is better protected."""
    (term,) = pgd.objective.terms
    ((group, _),) = pgd.schedule[0]
    _, scores = pgd.objective.evaluate(sample.render()[None], [sample], group, MemoryPlan())
    (values,) = scores.values()
    return -values[0] if term.score.increases else values[0]


@pytest.mark.parametrize("photo_count", [1, 2, 4])
@pytest.mark.parametrize("weight_name", [*ZERO_WEIGHTS, "latent_weight", "latent_distance_weight"])
@pytest.mark.parametrize("identical", [False, True])
@pytest.mark.parametrize("balanced", [False, True])
def test_apply_gradient_step_improves_score_of_every_photo(models, weight_name, photo_count, identical, balanced):
    photos = [tiny.create_photo(seed=0 if identical else seed) for seed in range(photo_count)]
    pgd = build_pgd(models, photos, Method(**ZERO_WEIGHTS | {weight_name: 1}, balance_terms=balanced))
    for photo, view in zip(pgd.photos, compute_view_gradients(pgd), strict=True):
        before = measure_score(pgd, view.sample)
        apply_gradient_step(photo, [view], pgd.method.step_rule, 0.64)
        assert measure_score(pgd, view.sample) < before


@pytest.mark.parametrize("coarse", [False, True])
def test_apply_gradient_step_lowers_pixel_similarity_to_identity(models, coarse):
    """Any change lowers a face's similarity to itself, so the identity is a random vector here."""
    method = preset("quick", view_size=tiny.IMAGE_SIZE, edit_chance=0, faces_only=False, coarse=coarse)
    pgd = build_pgd(models, [tiny.create_photo()], method)
    (network,) = pgd.objective.loaded_models.recognizers.values()
    (photo,) = pgd.photos
    (face,) = photo.faces
    identity = face.identity_embeddings[network.recognizer.digest].normal_(generator=torch.Generator().manual_seed(0))
    (view,) = compute_view_gradients(pgd)

    def measure_similarity():
        return network.embed_aligned_faces(face.align(view.sample.render())[None]) @ identity

    before = measure_similarity()
    apply_gradient_step(photo, [view], pgd.method.step_rule, 4)
    assert measure_similarity() < before


def test_run_updates_photos_of_every_chunk_in_every_step(models):
    photos = [tiny.create_photo(seed=seed) for seed in range(PHOTOS_PER_CHUNK + 1)]
    pgd = build_pgd(models, photos, preset("photoguard", steps=2))
    with record_gradients() as gradients:
        pgd.run()
    assert len(gradients) == 2 * len(photos)
    assert all(photo.perturbation.delta.any() for photo in pgd.photos)
