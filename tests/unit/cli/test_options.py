import pytest

from haa_engine.cli.options import parse_encoders
from haa_engine.runtime.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("values", "expected"),
    [(None, None), ([], None), (["none"], []), (["none", "none"], []), (["sd", "sdxl"], ["sd", "sdxl"])],
)
def test_parse_encoders_distinguishes_default_from_none(values, expected):
    assert parse_encoders(values) == expected


def test_parse_encoders_rejects_none_with_encoder():
    with pytest.raises(InvalidArgumentError) as raised:
        parse_encoders(["sd", "none"])
    assert raised.value.details["parameter"] == "--encoder"
