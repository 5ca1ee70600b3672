"""report.json keeps the keys and values that release 0.5.0 wrote. New keys may be added."""

import json
from pathlib import Path

import pytest

from support import tiny
from support.reports import write_and_read_report

REPORTS_DIRECTORY = Path(__file__).with_name("reports")
# Prose, and values that depend on the run or the release. Only their types are compared.
VARIABLE_KEYS = {"private", "explanation", "notes", "not_tested", "date", "version"}


def assert_contains(actual, expected, json_path="$"):
    if isinstance(expected, dict):
        for key, expected_value in expected.items():
            assert key in actual, f"{json_path}.{key}"
            if key in VARIABLE_KEYS:
                assert type(actual[key]) is type(expected_value), f"{json_path}.{key}"
                assert actual[key], f"{json_path}.{key}"
            else:
                assert_contains(actual[key], expected_value, f"{json_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), json_path
        for index, expected_item in enumerate(expected):
            assert_contains(actual[index], expected_item, f"{json_path}[{index}]")
    elif isinstance(expected, float):
        # The tiny UNet is trained at the start of the session, so its weights depend slightly on the CPU.
        assert actual == pytest.approx(expected, rel=0.01), json_path
    else:
        assert actual == expected, json_path


@pytest.mark.parametrize("attack", ["swap", "lora"])
def test_write_report_keeps_keys_and_values(models, isolated_storage, tmp_path, monkeypatch, attack):
    tiny.disable_orientation_search(monkeypatch)
    expected = json.loads((REPORTS_DIRECTORY / f"{attack}.json").read_bytes())
    assert_contains(write_and_read_report(attack, models, tmp_path), expected)
