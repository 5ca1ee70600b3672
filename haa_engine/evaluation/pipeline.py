"""An evaluation from start to finish: pair the photos, run the same attacks on both sets, and decide the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch

from ..fine_tuning import config
from ..fine_tuning.config import Recipe, Sampling
from ..fine_tuning.fine_tuner import MEMORY_ADVICE
from ..images.photo import Photo
from ..images.rotation import rotate_photo
from ..models.facade import Models
from ..models.face.recognizer import FaceRecognizer
from ..models.loading import load_detector, load_recognizer
from ..models.resolver import (
    get_file_names_by_role,
    list_recognizer_files,
    list_swap_recognizers,
    list_verification_files,
    require_files,
)
from ..runtime.device import Runtime, enable_autograd
from ..runtime.memory import translate_out_of_memory
from ..runtime.progress import ProgressCallback, ignore_progress
from ..runtime.settings import SEED
from .comparability import (
    get_unedited_photo,
    is_editing_targeted,
    is_recognizer_targeted,
    require_training,
    validate_comparable,
)
from .errors import MissingJudgeError
from .face_swap import crop_face_images, measure_face_swaps
from .fine_tuning_attack import FineTuningAttack, GenerationProvenance, Trial
from .identity_clusters import IdentityClusters
from .input_validation import is_order_checked, pair_verified_photos, validate_roles
from .judges import Judge, RecognizerJudge
from .measurement import Measurement, SwapCondition, SwapReading
from .metrics import MetricSuite
from .result import Verification
from .transform_pipeline import TransformPipeline
from .transforms import POSTING_EDITS, Edit, resolve_edits
from .verdict import (
    DEMO_VERDICT,
    NOT_TESTED_VERDICT,
    EditingEvidence,
    Verdict,
    VerdictCaveat,
    VerdictLevel,
    VerifiedThreat,
)
from .verdict_rules import decide_face_swap_verdict, decide_fine_tuning_verdict
from .visibility import measure_visibility


@enable_autograd()
@translate_out_of_memory(MEMORY_ADVICE)
def verify_photos(
    clean: Sequence[Photo],
    protected: Sequence[Photo],
    recipe: Recipe | None = None,
    sampling: Sampling | None = None,
    models: Models | None = None,
    *,
    edits: Sequence[Edit] | None = None,
    reference: Sequence[Photo] | None = None,
    judges: Sequence[Judge] = (),
    allow_unchanged: bool = False,
    seed: int = SEED.default,
    device: str | torch.device | Runtime | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> Verification:
    """Attack the clean and the protected photos with the same edits and seed, and give a verdict for each threat.

    The face swap attack runs whenever `models` has a recognizer. Fine-tuning runs unless the attack is `swap`.

    Args:
        clean: The original photos.
        protected: The same photos, protected, in any order. They may be recompressed, downscaled or cropped.
        recipe: The attack; by default `recipe()`.
        sampling: What to generate; by default `Sampling()`.
        models: The checkpoint to attack, and the judges. Without a recognizer, images are generated but not scored.
        edits: Applied to both sets before the attack. None selects the attack's default edits.
        reference: The photos that generated images are compared with; by default `clean`.
        judges: Scored in addition to the built-in judges.
        allow_unchanged: Accept a photo that is in both sets, as the control of an experiment is.
        seed: Seeds the edits, the training and the sampling.
        device: Where to run; by default the best available device.
        on_progress: Receives progress reports. Raise from it to cancel.

    Raises:
        InvalidArgumentError: A setting is invalid, or the attack is `swap` and `models` has no recognizer.
        UnchangedPhotosError: A photo is identical in both sets.
        ReversedSetsError: By this computer's record, a photo belongs to the other set.
        PairingError: The two sets are not the same photos.
        MultipleIdentitiesError: The attack trains, and a photo shows only other people than the main one.
        NoReferenceFaceError: The attack trains, and no reference photo has a face.
        MissingModelError: A required model is not on disk.
        DivergenceError: A training loss or a generated image is not finite.
        InsufficientMemoryError: The device has too little memory.
    """
    recipe = recipe or config.recipe()
    sampling = sampling or Sampling()
    models = models or Models()
    edits = resolve_edits(recipe.attack, edits)
    SEED.validate("seed", seed)
    recipe.validate_prompts(*sampling.prompts)
    pairs = pair_verified_photos(clean, protected, allow_unchanged)
    runtime = Runtime.select(device)
    require_files(models, list_verification_files(models, recipe.requires_training, optional=False))

    originals = [pair.original for pair in pairs]
    copies = [pair.copy for pair in pairs]
    evaluator = _Evaluator(models, runtime, seed, judges, on_progress)
    photos = evaluator.prepare_photos([pair.create_control() for pair in pairs], copies, recipe)
    visibility, notes = measure_visibility(originals, copies, models.store, runtime.device, on_progress)
    notes += [f"{pair.copy.name} is a crop, so its original got the same one." for pair in pairs if pair.crop]

    swaps = []
    swap_verdict = NOT_TESTED_VERDICT
    if photos.identities:
        swaps = evaluator.run_face_swap(photos, photos.identities, [] if recipe.requires_training else edits)
        swap_verdict = decide_face_swap_verdict(swaps)

    fine_tuning = _FineTuningResult(NOT_TESTED_VERDICT, Trial(), Trial(), Trial(), [])
    if recipe.requires_training:
        evaluator.get_attack().model.autoencoder.validate_photos(originals)
        fine_tuning = evaluator.run_fine_tuning(photos, recipe, sampling, edits, reference)
    if fine_tuning.verdict.level is VerdictLevel.DEMO:
        swaps = []
        swap_verdict = NOT_TESTED_VERDICT

    model_names = get_file_names_by_role(models, recipe.requires_training)
    if any(edit.name == "diffpure" for edit in edits):
        notes.append(f"The edit diffpure denoised with {model_names['checkpoint']}, the model under attack.")
    return Verification(
        threats=_collect_verdicts(fine_tuning.verdict, swap_verdict, copies),
        clean=fine_tuning.clean,
        protected=fine_tuning.protected,
        untuned=fine_tuning.untuned,
        swaps=swaps,
        visibility=visibility,
        notes=fine_tuning.notes + notes,
        recipe=recipe,
        sampling=sampling,
        edits=edits,
        seed=seed,
        model_names=model_names,
        face_images=crop_face_images(photos.identities, photos.protected) if photos.identities and swaps else [],
        photo_paths=[photo.path for photo in (*clean, *protected) if photo.path],
    )


def evaluate_generated_images(
    provenances: tuple[GenerationProvenance, GenerationProvenance],
    measurements: tuple[Measurement, Measurement],
    metric_suite: MetricSuite,
    runtime: Runtime,
    on_progress: ProgressCallback,
) -> dict[VerifiedThreat, Verdict]:
    """Return the verdicts for images that the caller generated. This generates the base model's images.

    Only fine-tuning is tested.

    Args:
        provenances: Of the (clean, protected) images.
        measurements: Of the (clean, protected) images, by `metric_suite`.
        metric_suite: Scores the base model's images.
        runtime: The device and precision.
        on_progress: Receives progress reports.

    Raises:
        IncomparableAttacksError: The two attacks differ in more than the protection.
        UnchangedPhotosError, ReversedSetsError: See `validate_roles`.
        MultipleIdentitiesError: A training photo shows only other people than the main one.
    """
    clean, protected = provenances
    originals = [get_unedited_photo(photo) for photo in require_training(clean).photos]
    copies = validate_comparable(clean, protected)
    validate_roles(originals, copies)
    identities = IdentityClusters(originals, metric_suite.detector, metric_suite.recognizer, on_progress)
    identities.validate_single_identity()
    attack = FineTuningAttack(clean.models, runtime, on_progress)
    untuned = attack.run_trial("untuned", [], None, clean.sampling, clean.seed, metric_suite, is_baseline=True)
    verdict = _judge_attacks(provenances, (*measurements, untuned.measurement), metric_suite.recognizer, identities)
    return _collect_verdicts(verdict, NOT_TESTED_VERDICT, copies)


@dataclass(frozen=True)
class _PairedPhotos:
    """Both sets in the same order and with the same framing. `identities` is None without a recognizer."""

    clean: list[Photo]
    protected: list[Photo]
    identities: IdentityClusters | None


@dataclass(frozen=True)
class _FineTuningResult:
    verdict: Verdict
    clean: Trial
    protected: Trial
    untuned: Trial
    notes: list[str]


class _Evaluator:
    """The stages of `verify_photos`. The detector and the checkpoint are loaded once, on first use."""

    def __init__(
        self, models: Models, runtime: Runtime, seed: int, extra_judges: Sequence[Judge], on_progress: ProgressCallback
    ) -> None:
        self._models = models
        self._runtime = runtime
        self._seed = seed
        self._extra_judges = extra_judges
        self._on_progress = on_progress
        self.get_detector = cache(lambda: load_detector(models, runtime.device))
        self.get_attack = cache(lambda: FineTuningAttack(models, runtime, on_progress))

    def prepare_photos(self, clean: list[Photo], protected: list[Photo], recipe: Recipe) -> _PairedPhotos:
        """Cluster the faces, and rotate each pair so that its largest face is upright, as an attacker would."""
        if not list_recognizer_files(self._models):
            if not recipe.requires_training:
                raise MissingJudgeError("The attack 'swap' requires a recognizer.", parameter="recognizer", value=None)
            return _PairedPhotos(clean, protected, None)
        identities = self._cluster_faces(clean)
        quarter_turns: dict[int, int] = {}
        for photo_index, face, _ in identities.observations:
            quarter_turns.setdefault(photo_index, face.quarter_turns)
        if any(quarter_turns.values()):
            clean = [rotate_photo(photo, quarter_turns.get(index, 0)) for index, photo in enumerate(clean)]
            protected = [rotate_photo(photo, quarter_turns.get(index, 0)) for index, photo in enumerate(protected)]
            identities = self._cluster_faces(clean)
        if recipe.requires_training:
            identities.validate_single_identity()
        return _PairedPhotos(clean, protected, identities)

    def run_face_swap(
        self, photos: _PairedPhotos, identities: IdentityClusters, edits: Sequence[Edit]
    ) -> list[SwapReading]:
        edits_by_condition: dict[SwapCondition, Sequence[Edit]] = {
            SwapCondition.AS_SAVED: (),
            SwapCondition.POSTED: POSTING_EDITS,
        }
        if edits:
            edits_by_condition[SwapCondition.EDITED] = edits
        photos_by_condition = {
            condition: self._apply_edits(photos, condition_edits)
            for condition, condition_edits in edits_by_condition.items()
        }
        loaded = [load_recognizer(self._models, choice) for choice in list_swap_recognizers(self._models)]
        recognizers = list({recognizer.digest: recognizer for recognizer in loaded}.values())
        judges = [*(RecognizerJudge(recognizer, aliased=True) for recognizer in recognizers), *self._extra_judges]
        readings = measure_face_swaps(identities, photos_by_condition, judges, self.get_detector(), self._on_progress)
        # The recognizers' readings come first; no loss term can target an extra judge.
        for index, (reading, recognizer) in enumerate(zip(readings, recognizers, strict=False)):
            readings[index] = replace(reading, aimed_at=is_recognizer_targeted(recognizer, photos.protected))
        return readings

    def run_fine_tuning(
        self,
        photos: _PairedPhotos,
        recipe: Recipe,
        sampling: Sampling,
        edits: Sequence[Edit],
        reference: Sequence[Photo] | None,
    ) -> _FineTuningResult:
        suite = None
        if photos.identities:
            person = photos.identities if reference is None else reference
            suite = MetricSuite(self._models, person, self._runtime, self._on_progress, self._extra_judges)
        clean_photos, protected_photos = self._apply_edits(photos, edits)
        attack = self.get_attack()
        clean = attack.run_trial("clean", clean_photos, recipe, sampling, self._seed, suite, is_baseline=True)
        protected = attack.run_trial("protected", protected_photos, recipe, sampling, self._seed, suite)
        untuned = attack.run_trial("untuned", [], None, sampling, self._seed, suite, is_baseline=True)
        assert clean.provenance and protected.provenance
        verdict = _judge_attacks(
            (clean.provenance, protected.provenance),
            (clean.measurement, protected.measurement, untuned.measurement),
            suite.recognizer if suite else None,
            photos.identities,
        )
        return _FineTuningResult(verdict, clean, protected, untuned, suite.notes if suite else [])

    def _cluster_faces(self, photos: Sequence[Photo]) -> IdentityClusters:
        return IdentityClusters(photos, self.get_detector(), load_recognizer(self._models), self._on_progress)

    def _apply_edits(self, photos: _PairedPhotos, edits: Sequence[Edit]) -> tuple[list[Photo], list[Photo]]:
        # The clean side is edited too, so that the edits' own damage is not credited to the protection.
        pipeline = TransformPipeline(
            self.get_detector, lambda: self.get_attack().model, self._on_progress, photos.identities
        )
        return pipeline.apply_paired_edits(edits, photos.clean, photos.protected, self._seed)


def _collect_verdicts(
    fine_tuning: Verdict, face_swap: Verdict, paired_copies: Sequence[Photo]
) -> dict[VerifiedThreat, Verdict]:
    """Return a verdict for every threat, with what the records of the protected photos add to it."""
    verdicts = {VerifiedThreat.FINE_TUNING: fine_tuning, VerifiedThreat.FACE_SWAP: face_swap}
    if not is_order_checked(paired_copies):
        for threat, verdict in verdicts.items():
            if verdict.level not in (VerdictLevel.NOT_TESTED, VerdictLevel.DEMO):
                verdicts[threat] = verdict.with_caveat(VerdictCaveat.ORDER_UNCHECKED)
    editing = replace(NOT_TESTED_VERDICT, evidence=EditingEvidence(is_editing_targeted(paired_copies)))
    return verdicts | {VerifiedThreat.EDITING: editing}


def _judge_attacks(
    provenances: tuple[GenerationProvenance, GenerationProvenance],
    measurements: tuple[Measurement, Measurement, Measurement],
    recognizer: FaceRecognizer | None,
    identities: IdentityClusters | None,
) -> Verdict:
    """Check the (clean, protected) provenances, and decide from the (clean, protected, untuned) measurements."""
    clean, protected = provenances
    protected_photos = validate_comparable(clean, protected)
    if protected.is_demo:
        return DEMO_VERDICT
    is_targeted = is_recognizer_targeted(recognizer, protected_photos) if recognizer else None
    verdict = decide_fine_tuning_verdict(*measurements, _describe_attack(protected), is_targeted)
    if identities and identities.has_other_identities:
        return verdict.with_caveat(VerdictCaveat.OTHER_FACES_UNTESTED)
    return verdict


def _describe_attack(provenance: GenerationProvenance) -> str:
    training = require_training(provenance)
    edits = training.photos[0].provenance.edits
    edit_summary = f"after {', '.join(edits)}" if edits else "no edits"
    return f"{training.recipe.title} on {provenance.checkpoint.name} ({training.recipe.steps} steps, {edit_summary})"
