import pytest

from haa_engine.protection.marks import ProtectionWarning, WarningKind, WeaknessCause


@pytest.mark.parametrize(
    ("warning", "expected"),
    [
        (ProtectionWarning(WarningKind.DEMO), "A DEMO, NOT A PROTECTION"),
        (ProtectionWarning(WarningKind.CONTROL), "A CONTROL, NOT A PROTECTION"),
        (ProtectionWarning(WarningKind.NO_FACE), "NO FACE FOUND, whole-frame protection only"),
        (
            ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.DECISIVE_SCORE, 1, "likeness"),
            "TOO WEAK (the likeness of face 2 hardly moved)",
        ),
        (
            ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.FACE_RECOGNIZED, 0),
            "TOO WEAK (face 1 is still recognised)",
        ),
        (ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.ALL_SCORES), "TOO WEAK (no score moved far)"),
        (ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.SMALL_CHANGE), "TOO WEAK (the photo hardly changed)"),
    ],
)
def test_warning_renders_documented_text(warning, expected):
    """The docs quote these strings, and album records of release 0.5.0 store them."""
    assert str(warning) == expected
    assert expected.startswith(warning.title)
    assert warning.title.startswith(warning.label)
