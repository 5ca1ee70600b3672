"""`haa verify`: running one verification and printing its results. Importing this module imports torch."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..evaluation.pipeline import verify_photos
from ..evaluation.report import write_report
from ..evaluation.result import Verification
from ..evaluation.transforms import Edit
from ..evaluation.verdict import VerdictLevel, VerdictReason, get_worst_level
from ..fine_tuning.config import Recipe, Sampling
from ..images.photo import Photo
from ..models.facade import Models
from ..runtime.device import Runtime
from ..runtime.progress import ProgressCallback
from ..storage.private_files import register_private_path
from .console import print_lines, print_private_paths
from .exit_codes import ExitCode

EXIT_CODE_BY_VERDICT = {
    VerdictLevel.PROTECTED: ExitCode.SUCCESS,
    VerdictLevel.NOT_PROTECTED: ExitCode.NOT_PROTECTED,
    VerdictLevel.PARTLY_PROTECTED: ExitCode.PARTLY_PROTECTED,
    VerdictLevel.NOT_TESTED: ExitCode.NOT_TESTED,
    VerdictLevel.INCONCLUSIVE: ExitCode.INCONCLUSIVE,
    VerdictLevel.SELF_GRADED: ExitCode.SELF_GRADED,
    VerdictLevel.DEMO: ExitCode.DEMO,
}


def select_overall_level(verification: Verification) -> VerdictLevel:
    """Return the worst level among the requested threat and every other threat that the run tested."""
    tested_verdicts = [
        verdict for verdict in verification.threats.values() if verdict.reason is not VerdictReason.NOT_RUN
    ]
    return get_worst_level(verdict.level for verdict in [verification.verdict, *tested_verdicts])


@dataclass(frozen=True)
class VerificationRunner:
    """The validated arguments that all verifications of one command share."""

    recipe: Recipe
    sampling: Sampling
    models: Models
    edits: list[Edit]
    reference: list[Photo] | None
    seed: int
    runtime: Runtime
    save_lora: bool
    on_progress: ProgressCallback

    def verify_and_report(
        self, clean: list[Photo], protected: list[Photo], notes: list[str], output_directory: Path
    ) -> Verification:
        """Verify one person's photos, write the report with the additional `notes`, and print the results."""
        verification = verify_photos(
            clean,
            protected,
            self.recipe,
            self.sampling,
            self.models,
            edits=self.edits,
            reference=self.reference,
            seed=self.seed,
            device=self.runtime,
            on_progress=self.on_progress,
        )
        verification = replace(verification, notes=verification.notes + notes)
        paths = list(write_report(verification, output_directory))
        if self.save_lora:
            for trial_name, trial in verification.trials.items():
                if weights := trial.get_or_train_lora():
                    paths.append(weights.save_lora(output_directory, trial_name))
                    register_private_path(paths[-1], verification.photo_paths)
        print_lines([*verification.format_lines(), *verification.headlines()])
        print_private_paths(*paths)
        return verification
