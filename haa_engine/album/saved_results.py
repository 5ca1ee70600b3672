"""Making a result that was saved outside an album job known to later album jobs."""

from pathlib import Path

from ..images.io.reader import read_photo
from ..protection.result import Protected
from ..storage.lineage import ProtectionStrength, format_original_location, record_lineage


def record_saved_result(result: Protected, path: Path) -> None:
    """Record whether the file at `path` passed the final check. A control's or the demo's result is not recorded.

    Args:
        result: The result as measured on that file; for a lossy file, from `Protected.as_saved`.
        path: The saved file.

    Raises:
        ImageError: The file cannot be read.
    """
    if result.disclaimer is None:
        strength = ProtectionStrength.WEAK if result.is_too_weak else ProtectionStrength.SOUND
        location = format_original_location(result.original.path, result.original.name)
        record_lineage(read_photo(path).digest, location, strength)
