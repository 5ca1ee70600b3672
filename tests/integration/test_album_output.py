"""An album's output directory holds only photos that are safe to post, and the result names everything else."""

import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from haa_engine import preset, protect_album, protect_photos, read_photo, save_photo
from haa_engine.album import grouping, worker
from haa_engine.album.album import Album
from haa_engine.album.config import SaveOptions
from haa_engine.album.errors import AlbumErrorCode
from haa_engine.album.outcome import OutcomeStatus
from haa_engine.album.output_audit import FindingKind
from haa_engine.album.preview import create_preview
from haa_engine.album.saved_results import record_saved_result
from haa_engine.images.notices import format_padding
from haa_engine.images.sites import SITES
from haa_engine.runtime.distributed import DistributedContext
from haa_engine.runtime.progress import ignore_progress
from haa_engine.storage.album_data import list_album_data
from haa_engine.storage.personal_data import delete_personal_data, list_personal_data

from support.albums import create_synthetic_models, list_files, read_files, write_group_photo

pytestmark = pytest.mark.usefixtures("isolated_storage")

SOUND_METHOD = preset("quick", steps=6, view_size=128)
WEAK_METHOD = SOUND_METHOD.but(steps=1, budget_levels=2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return create_synthetic_models(tmp_path_factory.mktemp("face_models"))


@pytest.fixture
def album_directory(tmp_path):
    return write_group_photo(tmp_path / "album" / "a.png", 1).parent


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_job(album_directory, output_directory, models):
    def run_with_defaults(method=SOUND_METHOD, paths=album_directory, out=output_directory, **options):
        return protect_album(paths, out, method, models, device="cpu", **options)

    return run_with_defaults


def get_findings(result):
    return {finding.name: finding.kind for finding in result.findings}


def test_weak_photo_is_held_back_and_names_every_weak_face(run_job, album_directory, output_directory, tmp_path):
    write_group_photo(album_directory / "a.png", 1, 2)

    result = run_job(WEAK_METHOD, review=tmp_path / "private")

    (outcome,) = result.having("held back")
    assert (result.is_successful, result.shareable_files, list_files(output_directory)) == (False, [], [])
    assert result.totals().startswith("Total: 0 protected")
    assert outcome.held_back.is_file()
    assert result.held_back_directory.parent == result.review.parent
    assert all(f"face {number}" in str(outcome) for number in (1, 2))
    assert outcome.record.warnings[0].advice in " ".join(result.warnings())
    assert outcome.held_back in [item.path for item in list_personal_data()]


def test_held_back_photo_is_not_recomputed_and_moves_with_keep_weak(run_job, output_directory, monkeypatch):
    (first,) = run_job(WEAK_METHOD).outcomes
    content = first.held_back.read_bytes()
    monkeypatch.setattr(worker, "protect_photos", lambda *arguments, **options: pytest.fail("protected again"))
    assert run_job(WEAK_METHOD).having("held back")

    kept = run_job(WEAK_METHOD, keep_weak=True)

    assert kept.is_successful
    assert "1 protected (1 TOO WEAK)" in kept.totals()
    assert read_files(output_directory) == {"a.png": content}
    assert not first.held_back.exists()


def test_weak_photo_never_replaces_sound_result(run_job, output_directory):
    run_job()
    sound_files = read_files(output_directory)

    result = run_job(WEAK_METHOD)

    assert [(outcome.status, outcome.earlier_name) for outcome in result.outcomes] == [("held back", "a.png")]
    assert read_files(output_directory) == sound_files
    assert result.findings == []


def test_earlier_weak_result_is_withdrawn_instead_of_skipped(run_job, output_directory):
    run_job(WEAK_METHOD, keep_weak=True)
    assert run_job(WEAK_METHOD).having("held back")
    assert list_files(output_directory) == []


def test_hidden_and_deleted_photos_and_previews_are_passed_over(run_job, album_directory, output_directory, models):
    directories = ["@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN", "#snapshot", ".Trash-1000", "RECYCLER"]
    for name in [".trashed-1700000000-b.png", ".b.png", *(f"{directory}/b.png" for directory in directories)]:
        write_group_photo(album_directory / name, 2)
    album = Album.open(album_directory, output_directory, SaveOptions.create(), album_directory)
    create_preview(album, WEAK_METHOD, models, 0, DistributedContext.initialize("cpu"), ignore_progress)

    result = run_job(paths=album_directory.rename(album_directory.with_name("moved")))

    assert list_files(output_directory) == ["a.png"]
    assert len(result.outcomes) == 1
    assert result.totals().endswith(" 9 passed over.")


@pytest.mark.parametrize("is_deleted", [False, True], ids=["covered", "deleted"])
def test_result_of_changed_original_is_out_of_date(run_job, album_directory, output_directory, tmp_path, is_deleted):
    write_group_photo(album_directory / "2024" / "b.png", 2)
    run_job()
    content = (output_directory / "2024" / "b.png").read_bytes()
    if is_deleted:
        shutil.rmtree(album_directory / "2024")
    else:
        write_group_photo(album_directory / "2024" / "b.png")

    result = run_job()
    assert get_findings(result) == {"2024/b.png": FindingKind.OUTDATED}
    assert "--remove-outdated" in result.warnings()[-1]

    result = run_job(remove_outdated=True, review=tmp_path / "private")
    assert (list_files(output_directory), result.unverified_files) == (["a.png"], [])
    assert content in read_files(tmp_path / "private").values()


def test_only_same_original_replaces_its_result(run_job, album_directory, output_directory):
    run_job()
    with Image.open(album_directory / "a.png") as image:
        image.copy().save(album_directory / "a.png", dpi=(300, 300))
    assert [outcome.saved_name for outcome in run_job().having("protected")] == ["a.png"]
    first_content = (output_directory / "a.png").read_bytes()
    write_group_photo(album_directory / "a.png", 2)

    result = run_job()

    assert result.shareable_files == [output_directory / "a-2.png"]
    assert (output_directory / "a.png").read_bytes() == first_content


def test_originals_anywhere_in_output_are_named(run_job, album_directory, output_directory, tmp_path):
    run_job(paths=write_group_photo(tmp_path / "other" / "b.png", 2))
    write_group_photo(output_directory / ".hidden" / "stranger.png", 3)
    (output_directory / "deep").mkdir()
    shutil.copy(album_directory / "a.png", output_directory / "deep" / "copy.png")
    Image.open(tmp_path / "other" / "b.png").save(output_directory / "deep" / "converted.bmp")

    assert get_findings(run_job()) == {
        ".hidden/stranger.png": FindingKind.UNKNOWN,
        "deep/converted.bmp": FindingKind.ORIGINAL,
        "deep/copy.png": FindingKind.ORIGINAL,
    }


def test_totals_agree_with_disk_if_output_is_removed(run_job, album_directory, output_directory, monkeypatch):
    def remove_output(outcome):
        if outcome.source.name == "a.png":
            shutil.rmtree(output_directory)

    monkeypatch.setattr(grouping, "MAX_BATCH_PHOTOS", 1)
    write_group_photo(album_directory / "b.png", 1, variant=1)

    result = run_job(on_photo=remove_output)

    assert [outcome.saved_name for outcome in result.having("protected")] == list_files(output_directory) == ["b.png"]
    assert [outcome.error.code for outcome in result.having("failed")] == [AlbumErrorCode.OUTPUT_MISSING]
    assert not result.is_successful


def test_line_has_saved_name_and_scores_only_if_verbose(run_job, album_directory):
    write_group_photo(album_directory / "a.bmp", 2)

    result = run_job()

    outcome = result.outcomes[1]
    assert str(outcome) == "a.png -> a-2.png: protected, 1 face"
    assert outcome.summary in outcome.format_line(verbose=True)
    assert "a.png -&gt; a-2.png" in result.review.read_text("utf-8")
    photo = json.loads(json.dumps(result.serialize(), allow_nan=False))["photos"][1]
    change = read_photo(outcome.saved).pixels.astype(int) - read_photo(album_directory / "a.png").pixels
    assert (photo["saved_name"], photo["scores"]["largest_change_levels"]) == ("a-2.png", abs(change).max())


def test_results_saved_outside_album_jobs_are_known(run_job, output_directory, models, tmp_path):
    original = read_photo(write_group_photo(tmp_path / "b.png", 2))
    (sound,) = protect_photos([original], SOUND_METHOD, models)
    (weak,) = protect_photos([original], WEAK_METHOD, models)
    save_photo(sound.photo, output_directory / "sound")
    save_photo(weak.photo, output_directory / "weak", keep_weak=True)
    lossy_path = save_photo(sound.photo, output_directory / "lossy", "jpeg")
    assert get_findings(run_job()) == {"lossy/b.jpg": FindingKind.UNMEASURED, "weak/b.png": FindingKind.WEAK}

    record_saved_result(sound.as_saved(read_photo(lossy_path)), lossy_path)

    assert get_findings(run_job()) == {"weak/b.png": FindingKind.WEAK}


def test_other_pages_of_tiff_are_named_on_every_run(run_job, album_directory):
    with Image.open(album_directory / "a.png") as image:
        image.save(album_directory / "b.tif", save_all=True, append_images=[image, image])
    for expected_status in (OutcomeStatus.PROTECTED, OutcomeStatus.SKIPPED):
        (outcome,) = run_job(paths=album_directory / "b.tif").outcomes
        assert (outcome.status, outcome.omitted_pages, outcome.needs_attention) == (expected_status, (2, 3), True)
        assert "2-3" in str(outcome)


def test_borders_are_named_and_changed_site_limits_renew_result(run_job, album_directory, monkeypatch):
    write_group_photo(album_directory / "a.png", 1, 2)
    options = {"method": WEAK_METHOD, "site": "instagram", "keep_weak": True}
    (outcome,) = run_job(**options).outcomes
    assert outcome.padding.top > 0
    assert format_padding(outcome.padding) in str(outcome)

    monkeypatch.setitem(SITES, "instagram", replace(SITES["instagram"], aspect_ratio_range=(0.5, 2)))
    (outcome,) = run_job(**options).outcomes
    assert (outcome.status, outcome.saved_name, any(outcome.padding)) == ("protected", "a.jpg", False)


def test_compression_is_named_as_cause_of_larger_change(run_job):
    (outcome,) = run_job(file_format="jpeg", quality=75, keep_weak=True).outcomes
    assert outcome.record.scores["largest_change_levels"] > 8
    assert "JPEG" in outcome.summary


@pytest.mark.parametrize("name", ["second", "second_out"], ids=["by_album", "by_output"])
def test_forgetting_one_album_leaves_only_data_of_other(run_job, tmp_path, isolated_storage, name):
    def list_stored_files():
        return [name for name in list_files(isolated_storage) if not name.endswith(".lock")]

    run_job()
    expected_files = list_stored_files()
    write_group_photo(tmp_path / "second" / "b.png", 2)
    write_group_photo(tmp_path / "second" / "wall.png")
    second_job = {"paths": tmp_path / "second", "out": tmp_path / "second_out"}
    run_job(**second_job, file_format="jpeg")
    run_job(WEAK_METHOD, **second_job, review=tmp_path / "private")
    shutil.rmtree(tmp_path / "second")

    deletion = delete_personal_data(list_album_data(tmp_path / name))

    assert deletion.remaining == []
    assert list_stored_files() == expected_files
    assert (list_files(tmp_path / "private"), list_files(tmp_path / "second_out")) == ([], ["b.jpg"])
    assert list_album_data(tmp_path / name) == []
    assert run_job().having("skipped")
