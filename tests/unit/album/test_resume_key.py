import pytest

from haa_engine import preset
from haa_engine.album import legacy_resume_key
from haa_engine.album.config import SaveOptions
from haa_engine.album.resume_key import compute_resume_key

from support.methods import QUICK_0_5_0_SETTINGS

pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.fixture
def compute_key(tmp_path):
    def compute_with_defaults(settings=None, model_name="model", model_content="weights", seed=0, **options):
        (tmp_path / model_name).write_text(model_content)
        method = preset("frozen", **QUICK_0_5_0_SETTINGS).but(**(settings or {}))
        return compute_resume_key(method, [tmp_path / model_name], seed, SaveOptions.create(**options))

    return compute_with_defaults


def test_resume_key_is_pinned(compute_key):
    """If this fails, users' albums would be protected again: make ResumeKey accept the earlier key too."""
    assert compute_key().value == "9ab274d1b7ac95a6587fafdb22c414d063d7eebfdf05ab8341d8df1e7eb4afb0"


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {"steps": 7}},
        {"settings": {"pixel_identity_weight": 2}},
        {"model_content": "other weights"},
        {"seed": 1},
        {"file_format": "webp"},
        {"quality": 80},
        {"site": "x"},
        {"keep_rights": True},
    ],
    ids=str,
)
def test_resume_key_depends_on_every_input(compute_key, change):
    reference = compute_key(file_format="jpeg")
    changed = compute_key(**({"file_format": "jpeg"} | change))
    assert not changed.matches(reference.value)
    assert not changed.matches(reference.legacy_value)


def test_resume_key_ignores_model_path_and_number_type(compute_key):
    assert compute_key({"budget_levels": 8.0}, model_name="renamed").matches(compute_key({"budget_levels": 8}).value)


def test_legacy_key_is_absent_if_newer_setting_is_not_default(compute_key, monkeypatch):
    monkeypatch.setitem(legacy_resume_key.PART_LAYOUTS, "viewing", ("Viewing", "edit_chance"))
    assert compute_key({"view_size": 320}).legacy_value is None
    assert compute_key({"view_size": 0}).legacy_value is not None
