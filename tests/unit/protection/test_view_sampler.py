from collections import defaultdict

from haa_engine import Box, Face, preset, protect_photos
from haa_engine.protection.view_sampler import ViewSampler

from support import tiny


def test_every_view_and_face_is_sampled_for_any_period(models, monkeypatch):
    """This photo's view cycle has an even length, as the terms' periods do."""
    windows = defaultdict(list)
    sample_views = ViewSampler.sample_views

    def record_windows(*arguments):
        samples = sample_views(*arguments)
        for group, group_samples in samples.items():
            kind = "faces" if group.uses_face_views else "denoiser" if group.needs.denoiser else "encoder"
            windows[kind] += [sample.window for sample in group_samples]
        return samples

    monkeypatch.setattr(ViewSampler, "sample_views", record_windows)
    monkeypatch.setattr("haa_engine.protection.strengthening.MAX_EXTRA_STEP_FACTOR", 0)
    boxes = [Box(20, 20, 50, 60), Box(110, 90, 140, 130)]
    faces = [[Face(box, 1.0) for box in boxes]]
    protect_photos([tiny.create_photo(160, 160)], preset(steps=12, posting=False), models, faces=faces)
    assert [sum(window.contains(*box.center) for window in windows["faces"]) for box in boxes] == [12, 12]
    assert sorted(window.width > 100 for window in windows["encoder"]) == [False, False, True]
