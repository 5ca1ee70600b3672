"""`protect_album` with `only`, `except_` and `copy_untouched`."""

import html
import re

import pytest
from PIL import Image

from haa_engine import preset, protect_album, read_photo
from haa_engine.album.errors import AlbumErrorCode, SelectionError
from haa_engine.album.output_audit import FindingKind

from support.albums import create_synthetic_models, list_files, write_group_photo
from support.synthetic_faces import PORTRAIT_SIZE

pytestmark = pytest.mark.usefixtures("isolated_storage")

METHOD = preset("quick", steps=6, view_size=128)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return create_synthetic_models(tmp_path_factory.mktemp("face_models"))


@pytest.fixture
def run_job(tmp_path, models):
    write_group_photo(tmp_path / "album" / "group.png", 1, 2)
    write_group_photo(tmp_path / "album" / "single.png", 2, variant=1)
    return lambda **options: protect_album(
        tmp_path / "album", tmp_path / "out", METHOD, models, device="cpu", **options
    )


@pytest.fixture
def write_reference(tmp_path):
    def write_photo(*identities):
        name = "".join(map(str, identities))
        return write_group_photo(tmp_path / "references" / f"{name}&amp;.png", *identities, variant=9)

    return write_photo


def list_changed_portraits(outcome):
    """Return, from left to right, whether any pixel of each portrait has changed."""
    changed = read_photo(outcome.saved).pixels != read_photo(outcome.source.path).pixels
    return [bool(changed[:, left : left + PORTRAIT_SIZE].any()) for left in range(0, changed.shape[1], PORTRAIT_SIZE)]


@pytest.mark.parametrize(("option", "identity"), [("only", 1), ("except_", 2)])
def test_selection_protects_chosen_face_and_changes_no_other(run_job, write_reference, tmp_path, option, identity):
    result = run_job(**{option: write_reference(identity)})

    group, single = result.outcomes
    assert (group.status, single.status, result.is_successful) == ("protected", "untouched", True)
    assert list_changed_portraits(group) == [True, False]
    assert list_files(tmp_path / "out") == ["group.png"]
    page = result.review.read_text("utf-8")
    assert re.findall(r'class="frame (\w+).*?"number">(\d)', page, re.DOTALL) == [
        ("untouched", "1"),
        ("chosen", "1"),
        ("untouched", "2"),
    ]
    assert f": {html.escape(result.people[0].name)}, similarity" in page


def test_changed_selection_protects_again(run_job, write_reference):
    run_job(only=write_reference(2))
    assert len(run_job(only=write_reference(2)).having("skipped")) == 2

    group, _ = run_job(only=write_reference(1)).outcomes
    assert list_changed_portraits(group) == [True, False]

    group, _ = run_job(only=[write_reference(1), write_reference(2)]).outcomes
    assert (group.saved_name, list_changed_portraits(group)) == ("group.png", [True, True])


def test_partial_result_is_out_of_date_if_its_replacement_is_held_back(run_job, write_reference, tmp_path, models):
    run_job(only=write_reference(1), copy_untouched=True)

    result = protect_album(tmp_path / "album", tmp_path / "out", METHOD.but(steps=1, budget_levels=2), models)

    assert [(finding.name, finding.kind) for finding in result.findings] == [
        ("group.png", FindingKind.OUTDATED),
        ("single.png", FindingKind.OUTDATED),
    ]
    assert [outcome.earlier_name for outcome in result.outcomes] == [None, None]


def test_copy_untouched_delivers_pixels_without_metadata(run_job, write_reference, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Secret Camera"
    Image.new("RGB", (128, 128), "gray").save(tmp_path / "album" / "wall.jpg", exif=exif)
    options = {"only": write_reference(1), "copy_untouched": True}

    result = run_job(**options)

    assert [outcome.status for outcome in result.outcomes] == ["protected", "untouched", "no face"]
    assert [path.name for path in result.shareable_files] == ["group.png", "single.png", "wall.png"]
    assert [list_changed_portraits(outcome) for outcome in result.outcomes[1:]] == [[False], [False]]
    assert b"Secret Camera" not in (tmp_path / "out" / "wall.png").read_bytes()
    assert len(run_job(**options).having("skipped")) == 3
    # A copy is not recorded as protected, so its original can be protected later, in its place.
    assert [outcome.saved_name for outcome in run_job().having("protected")] == ["group.png", "single.png"]


@pytest.mark.parametrize(
    ("references", "expected_code"),
    [
        ({"only": [(1,), (3,)]}, AlbumErrorCode.PERSON_NOT_FOUND),
        ({"except_": [(3,)]}, AlbumErrorCode.PERSON_NOT_FOUND),
        ({"only": [()]}, AlbumErrorCode.REFERENCE_WITHOUT_FACE),
        ({"only": [(1, 2)]}, AlbumErrorCode.REFERENCE_AMBIGUOUS),
        ({"only": [(1,)], "except_": [(2,)]}, AlbumErrorCode.ONLY_WITH_EXCEPT),
    ],
    ids=str,
)
def test_invalid_selection_saves_nothing(run_job, write_reference, tmp_path, references, expected_code):
    options = {name: [write_reference(*identities) for identities in photos] for name, photos in references.items()}
    with pytest.raises(SelectionError) as raised:
        run_job(**options, copy_untouched=True)
    assert raised.value.code is expected_code
    assert list_files(tmp_path / "out") == []
