"""The report.json that summarises the verification of an album with several people."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..evaluation.report import serialize_verdict
from ..evaluation.verdict import Verdict, VerdictLevel, VerifiedThreat
from ..storage.private_files import write_private_file
from .sampling import PersonSample

FORMAT_VERSION = 1


def select_worst_verdict(words: Iterable[str]) -> VerdictLevel:
    """Return the worst of some verdicts, each a VerdictLevel or its value."""
    worst_first = list(VerdictLevel)
    return min(map(VerdictLevel, words), key=worst_first.index)


def write_overview(
    verdicts: Mapping[str, str],
    threats: Mapping[str, Mapping[VerifiedThreat, Verdict]],
    samples: list[PersonSample],
    exclusions: list[str],
    output_directory: Path,
) -> Path:
    """Write the overview, whose "verdict" is the worst one so that a script needs to read only one key.

    Args:
        verdicts: The verdict level of each sample, by the sample's name.
        threats: The verdict for each threat, by the name of each sample whose verification finished.
        samples: The people that were to be tested.
        exclusions: One message for each file or person that was not tested.
        output_directory: Receives report.json, or a numbered name if that exists.

    Raises:
        FileAccessError: The file cannot be written.
    """
    people = [
        {
            "name": sample.name,
            "verdict": verdicts[sample.name],
            "photos": [pair.original.name for pair in sample.pairs],
            "threats": {
                threat.value: serialize_verdict(verdict) for threat, verdict in threats.get(sample.name, {}).items()
            },
        }
        for sample in samples
    ]
    overview = {
        "format": FORMAT_VERSION,
        "verdict": select_worst_verdict(verdicts.values()),
        "people": people,
        "left_out": exclusions,
    }
    photo_paths = [pair.original.path for sample in samples for pair in sample.pairs]
    return write_private_file(output_directory, "report", ".json", json.dumps(overview, indent=2).encode(), photo_paths)
