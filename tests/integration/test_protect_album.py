"""`protect_album` with the tiny models, which detect a red patch as a face and embed it by its colours."""

import errno
import html
import itertools
import os
import re
import shutil
import stat
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from haa_engine import Photo, preset, protect_album, protect_photos, read_photo, save_photo
from haa_engine.album import grouping, review, worker
from haa_engine.album.errors import (
    AlbumErrorCode,
    AlbumLockedError,
    AlbumPathError,
    InsufficientDiskSpaceError,
    SaveOptionsError,
)
from haa_engine.album.result import OutcomeStatus
from haa_engine.album.scanning import PhotoScan
from haa_engine.images.io.rights import Rights, read_rights
from haa_engine.models import loading
from haa_engine.runtime.errors import DiskFullError, MemoryKind, PhotoError
from haa_engine.storage.album_records import RecordWarningCode
from haa_engine.storage.errors import AlreadyProtectedError
from haa_engine.storage.registry import ALBUMS

from support import tiny
from support.albums import list_files, read_files, write_photos

pytestmark = pytest.mark.usefixtures("isolated_storage")

ONE_STEP_METHOD = preset(steps=1)


@pytest.fixture
def album_directory(tmp_path):
    return write_photos(tmp_path / "мои фото", "a.jpg", "a.png", "2024/june/b.png")


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_job(album_directory, output_directory, models):
    def run_with_defaults(
        method=ONE_STEP_METHOD, paths=album_directory, out=output_directory, models=models, **options
    ):
        # One step leaves a photo too weak. test_album_output.py tests what happens to it by default.
        return protect_album(paths, out, method, models, device="cpu", keep_weak=True, **options)

    return run_with_defaults


def get_statuses(result):
    return {outcome.source.name: outcome.status for outcome in result.outcomes}


def test_protect_album_mirrors_subdirectories_and_continues_after_bad_files(run_job, album_directory):
    write_photos(album_directory, "wall.png", face=False)
    write_photos(album_directory, ".thumbnails/a.png")
    for name in ("2024/broken.jpg", "raw.cr3", "notes.txt"):
        (album_directory / name).write_text("not a picture")
    nested_output = album_directory / "protected"

    result = run_job(out=nested_output)

    assert list_files(nested_output) == ["2024/june/b.png", "a-2.png", "a.png", "wall.png"]
    for outcome in result.having("protected"):
        difference = read_photo(outcome.saved).pixels.astype(int) - read_photo(outcome.source.path).pixels
        assert 0 < np.abs(difference).max() <= 8
    assert (
        re.sub(r" \(.*?\)", "", result.totals()) == "Total: 3 protected, 1 no face, 0 skipped, 2 failed, 2 passed over."
    )
    assert [outcome.source.name for outcome in result.having("failed")] == ["2024/broken.jpg", "raw.cr3"]
    hidden_directory, other_file = result.passed_over
    assert ".thumbnails" in hidden_directory
    assert "notes.txt" in other_file
    assert len(run_job(out=nested_output).outcomes) == 6


@pytest.mark.skipif(sys.platform == "win32", reason="creating a symbolic link needs a privilege on Windows")
def test_protect_album_follows_links_once(run_job, album_directory, tmp_path):
    (album_directory / "2024" / "loop").symlink_to(album_directory)
    (album_directory / "gone.jpg").symlink_to(album_directory / "absent.jpg")
    assert list(get_statuses(run_job()).values()) == ["failed", "protected", "protected", "protected"]

    (tmp_path / "link").symlink_to(album_directory)
    with pytest.raises(AlbumPathError) as raised:
        run_job(out=tmp_path / "link")
    assert raised.value.code is AlbumErrorCode.OUTPUT_IS_ALBUM


def test_protect_album_rejects_invalid_job_before_writing(
    run_job, album_directory, output_directory, isolated_storage, monkeypatch
):
    for options, expected_code in [
        ({"out": album_directory / "2024" / ".."}, AlbumErrorCode.OUTPUT_IS_ALBUM),
        ({"review": output_directory / "review"}, AlbumErrorCode.REVIEW_INSIDE_OUTPUT),
        ({"out": isolated_storage}, AlbumErrorCode.OUTPUT_CONTAINS_RECORDS),
        ({"paths": album_directory / "absent"}, AlbumErrorCode.SOURCE_NOT_FOUND),
    ]:
        with pytest.raises(AlbumPathError) as raised:
            run_job(**options)
        assert raised.value.code is expected_code
    with pytest.raises(SaveOptionsError):
        run_job(site="x", file_format="png")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(InsufficientDiskSpaceError):
        run_job()
    assert not output_directory.exists()


def test_protect_album_skips_only_up_to_date_outputs(run_job, album_directory, output_directory, models, tmp_path):
    run_job()
    first_files = read_files(output_directory)
    assert set(get_statuses(run_job()).values()) == {"skipped"}

    (output_directory / "a.png").unlink()
    write_photos(album_directory, "2024/june/b.png", seed=9)
    assert get_statuses(run_job()) == {"a.jpg": "protected", "a.png": "skipped", "2024/june/b.png": "protected"}
    assert read_files(output_directory)["2024/june/b.png"] == first_files["2024/june/b.png"]
    (output_directory / "2024/june/b-2.png").replace(output_directory / "2024/june/b.png")

    other_models = replace(models, protecting_recognizer=models.recognizer)
    other_method = preset(steps=1, budget_levels=12)
    assert set(get_statuses(run_job(models=other_models)).values()) == {"protected"}
    assert set(get_statuses(run_job(other_method, models=other_models)).values()) == {"protected"}
    assert list_files(output_directory) == list(first_files)

    moved_album = album_directory.rename(tmp_path / "moved")
    moved_output = output_directory.rename(tmp_path / "renamed")
    assert set(get_statuses(run_job(other_method, moved_album, moved_output, other_models)).values()) == {"skipped"}


def test_protect_album_loads_no_model_if_all_photos_are_skipped(run_job, monkeypatch):
    run_job()
    loading._load_recognizer_cached.cache_clear()
    for loader in ("onnxruntime.InferenceSession", "haa_engine.protection.pipeline.LoadedModels"):
        monkeypatch.setattr(loader, lambda *arguments, **options: pytest.fail("a model was loaded"))
    assert len(run_job().having("skipped")) == 3


def test_protect_album_keeps_and_reports_foreign_file(run_job, album_directory, output_directory):
    original = album_directory / "a.png"
    run_job(paths=original)
    shutil.copy(original, output_directory / "a.png")

    result = run_job(paths=original)

    assert (output_directory / "a.png").read_bytes() == original.read_bytes()
    assert [outcome.saved.name for outcome in result.having("protected")] == ["a-2.png"]
    assert result.unverified_files == ["a.png"]
    assert result.warnings()[-1].endswith(": a.png")


def test_protect_album_keeps_and_reports_file_with_unreadable_record(run_job, album_directory, caplog):
    run_job(paths=album_directory / "a.png")
    (record_path,) = (ALBUMS.get_directory() / "files").glob("*/*")
    record_path.write_bytes(record_path.read_bytes()[:-20])

    result = run_job(paths=album_directory / "a.png")

    assert [outcome.saved.name for outcome in result.outcomes] == ["a-2.png"]
    assert result.unverified_files == ["a.png"]
    assert str(record_path) in caplog.text


def test_protect_album_keeps_file_created_during_run(run_job, album_directory, output_directory):
    def create_conflicting_file(progress):
        if progress.stage == "Protecting":
            (output_directory / "a.png").write_bytes(b"mine")

    (outcome,) = run_job(paths=album_directory / "a.png", on_progress=create_conflicting_file).outcomes

    assert (output_directory / "a.png").read_bytes() == b"mine"
    assert outcome.saved.name == "a-2.png"


def test_protect_album_resumes_to_identical_files(run_job, output_directory, tmp_path, monkeypatch):
    def interrupt_job(outcome):
        raise KeyboardInterrupt

    monkeypatch.setattr(grouping, "MAX_BATCH_PHOTOS", 1)
    with pytest.raises(KeyboardInterrupt):
        run_job(on_photo=interrupt_job)
    # The first outcome is reported during the second batch, which is saved too if it has finished by then.
    saved_count = len(list_files(output_directory))
    assert saved_count in (1, 2)

    (output_directory / f".{'0' * 32}.part").write_bytes(b"partial file of a killed process")
    assert sorted(get_statuses(run_job()).values()) == ["protected"] * (3 - saved_count) + ["skipped"] * saved_count
    run_job(out=tmp_path / "uninterrupted")
    assert read_files(output_directory) == read_files(tmp_path / "uninterrupted")


def test_protect_album_reads_and_encodes_during_optimization(run_job, monkeypatch):
    """Each wait would time out if the steps ran one after another."""
    load_photo = PhotoScan.load_photo
    encode_result = worker.BatchWorker.encode_result
    protect_batch = worker.protect_photos
    loads, optimizations = threading.Semaphore(0), threading.Semaphore(0)
    batch_indices, encoding_indices = itertools.count(), itertools.count()

    def load_and_signal(scan, options):
        loads.release()
        return load_photo(scan, options)

    def protect_after_next_load(*arguments, **options):
        if next(batch_indices) == 0:
            assert loads.acquire(timeout=60) and loads.acquire(timeout=60)
        else:
            optimizations.release()
        return protect_batch(*arguments, **options)

    def encode_during_next_batch(*arguments):
        assert next(encoding_indices) == 2 or optimizations.acquire(timeout=60)
        return encode_result(*arguments)

    monkeypatch.setattr(grouping, "MAX_BATCH_PHOTOS", 1)
    monkeypatch.setattr(PhotoScan, "load_photo", load_and_signal)
    monkeypatch.setattr(worker, "protect_photos", protect_after_next_load)
    monkeypatch.setattr(worker.BatchWorker, "encode_result", encode_during_next_batch)
    assert list(get_statuses(run_job()).values()) == ["protected"] * 3


def test_cancelled_job_saves_every_finished_result(run_job, output_directory, monkeypatch):
    def cancel_second_batch(progress):
        if progress.note == "1 of 3 photos":
            raise KeyboardInterrupt

    monkeypatch.setattr(grouping, "MAX_BATCH_PHOTOS", 1)
    with pytest.raises(KeyboardInterrupt):
        run_job(on_progress=cancel_second_batch)
    assert len(list_files(output_directory)) == 1


def test_protect_album_stops_on_full_disk_without_partial_files(run_job, output_directory, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(DiskFullError):
        run_job(on_photo=lambda outcome: patch.setattr(os, "fsync", raise_disk_full))

    (name,) = list_files(output_directory)
    assert read_photo(output_directory / name).width == tiny.IMAGE_SIZE
    assert sorted(get_statuses(run_job()).values()) == ["protected", "protected", "skipped"]


@pytest.mark.parametrize(
    ("error", "expected_code"),
    [
        (PhotoError("Injected.", code=AlbumErrorCode.SOURCE_MODIFIED), AlbumErrorCode.SOURCE_MODIFIED),
        (MemoryError(), MemoryKind.RAM),
        (RuntimeError("DefaultCPUAllocator: cannot allocate"), MemoryKind.RAM),
    ],
    ids=["photo_error", "memory_error", "torch_allocator"],
)
def test_protect_album_isolates_failing_photo_from_its_batch(
    run_job, output_directory, monkeypatch, error, expected_code
):
    def protect_or_raise(photos, *arguments, **options):
        if "a.jpg" in [photo.name for photo in photos]:
            raise error
        return protect_photos(photos, *arguments, **options)

    monkeypatch.setattr(worker, "protect_photos", protect_or_raise)

    (failed,) = run_job().having("failed")

    assert failed.source.name == "a.jpg"
    assert failed.error.code is expected_code
    assert failed.summary == str(failed.error)
    assert len(list_files(output_directory)) == 2


def test_protect_album_rejects_concurrent_job_on_same_output(run_job):
    with pytest.raises(AlbumLockedError):
        run_job(on_photo=lambda outcome: run_job())


@pytest.mark.parametrize("options", [{}, {"file_format": "webp"}, {"site": "whatsapp"}], ids=["png", "webp", "site"])
def test_protect_album_rejects_earlier_output_as_input(run_job, album_directory, tmp_path, options):
    original = album_directory / "a.png"
    (outcome,) = run_job(paths=original, **options).outcomes
    shutil.copy(outcome.saved, album_directory / "renamed.jpg")

    (failed,) = run_job(out=tmp_path / "again").having("failed")

    assert failed.source.name == "renamed.jpg"
    assert failed.error.details["original_location"] == str(original)
    assert failed.summary.endswith(str(original))


@pytest.mark.parametrize("file_format", ["png", "jpeg"])
def test_protect_photos_rejects_earlier_output_as_input(album_directory, output_directory, models, file_format):
    original = album_directory / "a.png"
    (result,) = protect_photos([read_photo(original)], ONE_STEP_METHOD, models)
    for photo in (result.photo, read_photo(save_photo(result.photo, output_directory, file_format, keep_weak=True))):
        with pytest.raises(AlreadyProtectedError) as raised:
            protect_photos([photo], ONE_STEP_METHOD, models)
        assert raised.value.original_location == str(original)


def test_protect_album_never_treats_control_as_protection(run_job, album_directory, output_directory, tmp_path):
    original = album_directory / "a.png"
    run_job(paths=original)
    protected_content = (output_directory / "a.png").read_bytes()

    for expected_status in (OutcomeStatus.NOT_PROTECTED, OutcomeStatus.SKIPPED):
        result = run_job(preset("noise"), paths=original)
        assert result.totals().startswith("Total: 0 protected")
        assert f"1 {expected_status} (1 A CONTROL, NOT A PROTECTION" in result.totals()
        assert not result.outcomes[0].is_shareable

    assert (output_directory / "a.png").read_bytes() == protected_content
    assert list_files(output_directory) == ["a-2.png", "a.png"]
    assert run_job(paths=original).unverified_files == ["a-2.png"]
    assert run_job(paths=output_directory / "a-2.png", out=tmp_path / "again").having("protected")


def test_protect_album_reports_weak_output_of_another_job(run_job, album_directory):
    (weak,) = run_job(preset(steps=3, budget_levels=2), paths=album_directory / "a.png", file_format="png").outcomes
    assert weak.record.has_warning(RecordWarningCode.TOO_WEAK)
    assert weak.doubts == ["TOO WEAK"]
    assert run_job(paths=album_directory / "2024").unverified_files == ["a.png"]


def test_protect_album_fits_site_and_keeps_rights_only_on_request(run_job, tmp_path, output_directory):
    rights = Rights("Zoë", "© Zoë")
    tiny.create_photo(1300, 700).to_pil().save(tmp_path / "big.jpg", **rights.build_save_options("JPEG"))
    for keep_rights, expected_rights in ((False, Rights()), (True, rights)):
        run_job(preset("quick", steps=1), tmp_path / "big.jpg", site="instagram", keep_rights=keep_rights)
        with Image.open(output_directory / "big.jpg") as saved:
            assert (saved.format, saved.size) == ("JPEG", (1080, 582))
        assert read_rights(output_directory / "big.jpg") == expected_rights


def test_review_pages_are_private_complete_and_sorted_by_severity(run_job, album_directory, tmp_path, monkeypatch):
    name_with_markup = "z&amp;{{7}}.png"
    write_photos(album_directory, name_with_markup, face=False)
    monkeypatch.setattr(review, "MAX_PAGE_BYTES", 1)
    run_job(review=tmp_path / "review")

    result = run_job(review=tmp_path / "review")

    pages = [path.read_text("utf-8") for path in sorted(result.review.parent.iterdir())]
    shown_names = [html.unescape(re.search("<h2>(.*?) -&gt; ", page)[1]) for page in pages]
    doubtful_names = {outcome.source.name for outcome in result.outcomes if outcome.doubts}
    assert name_with_markup in doubtful_names
    assert len(shown_names) == 4
    assert set(shown_names[: len(doubtful_names)]) == doubtful_names
    assert "".join(pages).count(' after"') == sum(len(outcome.face_boxes) for outcome in result.outcomes) >= 3
    assert sys.platform == "win32" or stat.S_IMODE(result.review.stat().st_mode) == 0o600


def test_protect_album_uses_one_identity_embedding_in_all_batches(run_job, tmp_path, monkeypatch):
    identities = []

    def protect_and_record(*arguments, **options):
        results = protect_photos(*arguments, **options)
        identities.extend(tuple(*result._similarity_meter.faces[0].identity_embeddings.values()) for result in results)
        return results

    monkeypatch.setattr(grouping, "MAX_BATCH_PHOTOS", 1)
    monkeypatch.setattr(worker, "protect_photos", protect_and_record)
    for seed in range(3):
        pixels = tiny.create_photo().pixels // 2 + tiny.create_photo(seed=seed).pixels // 2
        save_photo(Photo(pixels), tmp_path / "one person")

    run_job(paths=tmp_path / "one person")

    assert len(identities) == 3
    assert np.ptp(identities, axis=0).max() == 0
