"""The outcomes of a whole album job: the totals, and what the user must read before sharing the output."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .outcome import Outcome as Outcome
from .outcome import OutcomeStatus as OutcomeStatus
from .output_audit import FindingKind, OutputFinding
from .selection import ReferencePerson

JSON_FORMAT_VERSION = 1
MAX_LISTED_FILES = 5
ALWAYS_COUNTED = (OutcomeStatus.PROTECTED, OutcomeStatus.NO_FACE, OutcomeStatus.SKIPPED, OutcomeStatus.FAILED)
FINDING_INTRODUCTIONS = {
    FindingKind.REMOVED: "These out-of-date results were moved from the output directory to beside the review page",
    FindingKind.OUTDATED: (
        "These results in the output directory are OUT OF DATE: the original was edited, replaced or deleted, or has "
        "a face to protect that they leave open. To remove them, delete them or run again with --remove-outdated"
    ),
    FindingKind.ORIGINAL: "The output directory contains UNPROTECTED ORIGINALS. Move them out before you share it",
    FindingKind.WEAK: "The output directory also contains earlier results that are TOO WEAK",
    FindingKind.UNMEASURED: "The output directory also contains protected photos that were not measured as saved",
    FindingKind.UNKNOWN: "The output directory also contains photos that are NOT known to be protected",
}


@dataclass(frozen=True)
class AlbumResult:
    """The result of an album job.

    Attributes:
        outcomes: One for each photo, in the album's order.
        passed_over: One message for each hidden or private file or directory, and each file that is not a photo.
        findings: The other photos in the output that should not be shared unseen. Only the main process has them.
        caveat: What the method does not protect against or is weaker against, or empty.
        review_pages: The private review pages. In a distributed job, only the main process has them.
        people: The people of the reference photos, if the job has any.
    """

    outcomes: list[Outcome]
    passed_over: list[str]
    findings: list[OutputFinding]
    caveat: str
    review_pages: list[Path] = field(default_factory=list)
    people: list[ReferencePerson] = field(default_factory=list)

    @property
    def review(self) -> Path | None:
        """The first review page."""
        return self.review_pages[0] if self.review_pages else None

    @property
    def is_successful(self) -> bool:
        """Whether no photo failed and none was held back."""
        return not any(outcome.is_problem for outcome in self.outcomes)

    @property
    def shareable_files(self) -> list[Path]:
        """The saved files of this album that may be shared."""
        return [outcome.saved for outcome in self.outcomes if outcome.saved and outcome.is_shareable]

    @property
    def held_back_directory(self) -> Path | None:
        """The private directory of the held-back photos, if there are any."""
        return next((outcome.held_back.parent for outcome in self.outcomes if outcome.held_back), None)

    @property
    def unverified_files(self) -> list[str]:
        """The photos in the output that are not known to be safe to share, relative to the output."""
        return [finding.name for finding in self.findings if finding.kind is not FindingKind.REMOVED]

    def having(self, status: OutcomeStatus | str) -> list[Outcome]:
        """Return the outcomes with this status, which may be given by its value, such as "failed"."""
        return [outcome for outcome in self.outcomes if outcome.status == status]

    def sort_by_severity(self) -> list[Outcome]:
        """Return the outcomes with those that most need the user's attention first."""
        return sorted(self.outcomes, key=_get_severity_rank)

    def totals(self) -> str:
        """Return one line with the number of photos of each status, and of each warning within it."""
        parts = []
        for status in OutcomeStatus:
            outcomes = self.having(status)
            if status not in ALWAYS_COUNTED and not outcomes:
                continue
            part = f"{len(outcomes)} {status}"
            if warning_counts := Counter(title for outcome in outcomes for title in outcome.doubts):
                part += f" ({'; '.join(f'{count} {title}' for title, count in warning_counts.items())})"
            parts.append(part)
        if self.passed_over:
            parts.append(f"{len(self.passed_over)} passed over")
        return f"Total: {', '.join(parts)}."

    def warnings(self) -> list[str]:
        """Return what a user must read, besides the totals, before sharing the output."""
        lines = []
        if self.caveat:
            lines.append(f"Limits of this protection: {self.caveat}.")
        if held_back := self.having(OutcomeStatus.HELD_BACK):
            advice = dict.fromkeys(
                warning.advice for outcome in held_back if outcome.record for warning in outcome.record.warnings
            )
            names = _format_names([outcome.source.name for outcome in held_back])
            sentences = [f"Held back beside the review page, as too weak to post: {names}.", *filter(None, advice)]
            lines.append(" ".join([*sentences, "--keep-weak saves them anyway."]))
        for kind, introduction in FINDING_INTRODUCTIONS.items():
            if names_of_kind := [finding.name for finding in self.findings if finding.kind is kind]:
                lines.append(f"{introduction}: {_format_names(names_of_kind)}")
        return lines

    def serialize(self) -> dict[str, Any]:
        """Return the result as JSON data, with every score."""
        return {
            "format": JSON_FORMAT_VERSION,
            "is_successful": self.is_successful,
            "totals": {status.value: len(self.having(status)) for status in OutcomeStatus},
            "photos": [outcome.serialize() for outcome in self.outcomes],
            "people": [person.name for person in self.people],
            "passed_over": self.passed_over,
            "findings": [vars(finding) for finding in self.findings],
            "warnings": self.warnings(),
            "review_pages": [str(path) for path in self.review_pages],
        }


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:MAX_LISTED_FILES])
    omitted_count = len(names) - MAX_LISTED_FILES
    return f"{text}, and {omitted_count} more on the review page" if omitted_count > 0 else text


def _get_severity_rank(outcome: Outcome) -> int:
    if outcome.needs_attention and outcome.face_boxes:
        return 0  # A face that appears to be protected and is not does the most harm.
    if outcome.is_problem:
        return 1
    return 2 if outcome.doubts else 3
