import torch
from random_models import build_recognizer, write_onnx

from haa_engine import Box, Method, term
from haa_engine.models.face.recognizer import FaceRecognizer

from support import tiny
from support.loops import CPU, FixedFaces, build_pgd, compute_gradients, compute_view_gradients


def test_decoded_identity_receives_every_face(models):
    method = Method(terms=[term("identity")])
    photos = [tiny.create_photo()]
    boxes = Box(2, 10, 28, 44), Box(36, 10, 62, 44)
    ((sample, gradient),) = compute_view_gradients(build_pgd(models, photos, method, detector=FixedFaces(*boxes)))
    assert {face.box for face in sample.faces} == set(boxes)
    assert gradient.any()
    assert not compute_gradients(build_pgd(models, photos, method, detector=FixedFaces())).any()


def test_smooth_gradient_keeps_embedding_and_approximate_direction(tmp_path):
    torch.manual_seed(0)
    path = write_onnx(build_recognizer((1, 1, 1, 1)), tmp_path / "recognizer.onnx", 112)
    network = FaceRecognizer(path).to_differentiable(CPU.device)
    faces = torch.rand(2, 3, 112, 112, requires_grad=True)
    exact_embeddings = network.embed_aligned_faces(faces, smooth_gradient=False)
    smooth_embeddings = network.embed_aligned_faces(faces, smooth_gradient=True)
    (exact_gradient,) = torch.autograd.grad(exact_embeddings[:, 0].sum(), faces)
    (smooth_gradient,) = torch.autograd.grad(smooth_embeddings[:, 0].sum(), faces)
    assert torch.equal(exact_embeddings, smooth_embeddings)
    assert 0.8 < torch.cosine_similarity(exact_gradient.flatten(), smooth_gradient.flatten(), 0) < 0.999


def test_pixel_identity_has_no_gradient_below_target_similarity(models):
    def compute_gradient(target_similarity):
        method = Method(terms=[term("pixel_identity", target_similarity=target_similarity)])
        return compute_gradients(build_pgd(models, [tiny.create_photo()], method))

    assert not compute_gradient(1).any()
    assert compute_gradient(-0.99).any()
    assert torch.equal(compute_gradient(-0.99), compute_gradient(-1))
