import pytest
import torch

from haa_engine.models.errors import InvalidModelError, ModelErrorCode
from haa_engine.models.loaders.reward_file import load_reward_file

from support import tiny


@pytest.fixture
def reward_path(tmp_path):
    tiny.write_reward(tmp_path / "reward.safetensors")
    return tmp_path / "reward.safetensors"


@pytest.mark.parametrize("missing_key", ["mlp.layers.4.bias", "blip.visual_encoder.pos_embed"])
def test_load_reward_file_rejects_missing_weight(reward_path, missing_key):
    weights = tiny.create_reward_weights()
    del weights[missing_key]
    torch.save(weights, reward_path.with_suffix(".pt"))
    with pytest.raises(InvalidModelError) as raised:
        load_reward_file(reward_path.with_suffix(".pt"), reward_path.with_name("vocab.txt"))
    assert raised.value.code is ModelErrorCode.MISSING_WEIGHTS


def test_load_reward_file_rejects_vocabulary_of_other_model(reward_path):
    vocabulary_path = reward_path.with_name("vocab.txt")
    vocabulary_path.write_text("\n".join(tiny.VOCABULARY[:6]))
    with pytest.raises(InvalidModelError, match="6 tokens") as raised:
        load_reward_file(reward_path, vocabulary_path)
    assert raised.value.code is ModelErrorCode.VOCABULARY_MISMATCH
