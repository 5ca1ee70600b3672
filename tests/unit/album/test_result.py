import pickle
from pathlib import Path, PurePosixPath

from haa_engine import Box
from haa_engine.album.discovery import SourceFile
from haa_engine.album.errors import AlbumErrorCode
from haa_engine.album.outcome import FaceChoice
from haa_engine.album.result import AlbumResult, Outcome, OutcomeStatus
from haa_engine.protection.marks import WarningKind
from haa_engine.runtime.errors import PhotoError
from haa_engine.storage.album_records import RecordWarningCode

from support.albums import create_album_record

SOURCE = SourceFile(Path("album/a.png"), PurePosixPath("a.png"))


def create_outcome(status, *warning_codes, has_face=True):
    faces = [FaceChoice(Box(0, 0, 1, 1))] if has_face else []
    return Outcome(SOURCE, status, "", Path("out/a.png"), faces, create_album_record(*warning_codes))


RELIABLE = create_outcome(OutcomeStatus.PROTECTED)
WEAK = create_outcome(OutcomeStatus.PROTECTED, RecordWarningCode.TOO_WEAK)
NO_FACE = create_outcome(OutcomeStatus.NO_FACE, RecordWarningCode.NO_FACE, has_face=False)
FAILED = Outcome(SOURCE, OutcomeStatus.FAILED, "")


def test_every_protection_warning_has_a_stored_code():
    assert {kind.value for kind in WarningKind} == {code.value for code in RecordWarningCode}


def test_totals_have_documented_format():
    result = AlbumResult([RELIABLE, WEAK, NO_FACE, FAILED], [], [], "")
    assert result.totals() == (
        "Total: 2 protected (1 TOO WEAK), 1 no face (1 whole-frame protection only), 0 skipped, 1 failed."
    )


def test_sort_by_severity_puts_weak_face_before_failure():
    result = AlbumResult([RELIABLE, NO_FACE, FAILED, WEAK], [], [], "")
    assert result.sort_by_severity() == [WEAK, FAILED, NO_FACE, RELIABLE]


def test_outcome_from_error_drops_traceback_and_survives_pickling():
    try:
        raise PhotoError("Injected.", code=AlbumErrorCode.SOURCE_MODIFIED, path="a.png")
    except PhotoError as error:
        outcome = Outcome.from_error(SOURCE, error)
    assert outcome.error.__traceback__ is None
    restored_error = pickle.loads(pickle.dumps(outcome)).error
    assert (restored_error.code, restored_error.details) == (AlbumErrorCode.SOURCE_MODIFIED, {"path": "a.png"})
