import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data, metrics

from haa_engine import Photo
from haa_engine.evaluation.visibility import measure_visibility
from haa_engine.models.catalog.entries import load_catalog
from haa_engine.models.catalog.store import ModelStore
from haa_engine.runtime.progress import ignore_progress

from support.random_perturbation import perturb_randomly

CPU = torch.device("cpu")


def test_measure_visibility_in_tiles_matches_scikit_image(tmp_path):
    clean = Photo(np.asarray(Image.fromarray(data.astronaut()).resize((1500, 1100))))
    protected = perturb_randomly(clean)
    (row,), _ = measure_visibility([clean], [protected], ModelStore(tmp_path), CPU, ignore_progress)
    assert row.psnr_db == pytest.approx(metrics.peak_signal_noise_ratio(clean.pixels, protected.pixels))
    expected_ssim = metrics.structural_similarity(clean.pixels, protected.pixels, channel_axis=2)
    assert row.ssim == pytest.approx(expected_ssim, abs=2e-3)


def test_measure_visibility_loads_lpips_backbone_from_store(tmp_path, monkeypatch):
    lpips = pytest.importorskip("lpips", reason="needs the metrics extra")
    import torchvision

    store = ModelStore(tmp_path)
    backbone = torchvision.models.alexnet()
    path = store.get_download_path(load_catalog()["alexnet"])
    path.parent.mkdir()
    torch.save(backbone.state_dict(), path)
    clean = Photo(data.chelsea())
    protected = perturb_randomly(clean)
    rows, notes = measure_visibility([clean, clean], [clean, protected], store, CPU, ignore_progress)

    monkeypatch.setattr(torchvision.models, "alexnet", lambda pretrained: backbone)
    expected = lpips.LPIPS(verbose=False)(lpips.im2tensor(clean.pixels), lpips.im2tensor(protected.pixels))
    assert [row.lpips for row in rows] == [0, pytest.approx(expected.item(), rel=1e-3)]
    assert not notes
