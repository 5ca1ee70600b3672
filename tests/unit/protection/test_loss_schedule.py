from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from haa_engine import preset
from haa_engine.protection.loss_schedule import build_loss_schedule


def schedule_without_overrides(method):
    return build_loss_schedule(method, lambda needs: needs)


def test_standard_step_never_has_both_decoder_and_second_encoder():
    pass_counts = Counter()
    for step_groups in schedule_without_overrides(preset()):
        assert step_groups[0].group.needs.denoiser
        assert len(step_groups) == 2 or not step_groups[0].group.needs.image_reward
        assert step_groups[-1].group.uses_face_views
        for group, _ in step_groups:
            pass_counts.update(preset().terms[index].name for index in group.term_indices)
    assert pass_counts == {
        "denoising": 96,
        "image_reward": 24,
        "face_reward": 24,
        "latent_distance": 24,
        "pixel_identity": 96,
    }


@given(st.sampled_from(["standard", "strong"]), st.integers(1, 40))
def test_every_term_and_encoder_runs_for_any_step_count(preset_name, step_count):
    method = preset(preset_name, steps=step_count)
    groups = [group for step_groups in schedule_without_overrides(method) for group, _ in step_groups]
    assert {index for group in groups for index in group.term_indices} == set(range(len(method.terms)))
    assert {group.encoder for group in groups} - {None} == set(method.needs.encoders)


def test_run_index_counts_each_group_separately():
    schedule = schedule_without_overrides(preset())
    run_indices = [index for step_groups in schedule for group, index in step_groups if group.needs.face_reward]
    assert run_indices == list(range(24))
