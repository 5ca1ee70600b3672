"""The nodes that measure protection and give verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from comfy_api.latest import io
from torch import Tensor

from ..haa_engine.evaluation.comparison import Comparison
from ..haa_engine.evaluation.measurement import Measurement
from ..haa_engine.evaluation.transforms import EDIT_HELP, Edit, parse_edits, resolve_edits
from ..haa_engine.evaluation.verdict import Verdict, VerifiedThreat, format_details, format_headlines
from ..haa_engine.fine_tuning.config import ATTACK_TITLES, Recipe, Sampling
from ..haa_engine.images.photo import MIN_SIDE, Photo
from ..haa_engine.models.resolver import list_dino_files, list_identity_files, list_verification_files
from ..haa_engine.runtime.device import Runtime
from .common import attack_inputs, model_selection, schema
from .common.conversion import PhotoInfo, convert_to_photos
from .common.model_selection import CHECKPOINTS
from .common.provenance import export_generated_images, get_generation_provenance, import_photos
from .evaluation_summary import CLEAN_LABEL, PROTECTED_LABEL, publish_evaluation
from .host.device import run_on_device
from .host.directories import get_model_store, prepare_private_directory
from .host.node_base import InputValues, ModelNode, ModelRequirements, PackNode
from .host.progress import report_progress
from .host.summaries import publish_summary, refresh_rerun_token

if TYPE_CHECKING:
    from ..haa_engine.evaluation.fine_tuning_attack import Trial

EVALUATE_NODE_ID = "HAAEvaluate"
NO_VERDICT_DETAILS = (
    "A verdict requires that images and control_images both come directly from Generate Samples, "
    "which records whether they were trained identically."
)


class _AttackConfig(NamedTuple):
    recipe: Recipe
    sampling: Sampling
    edits: list[Edit]


@dataclass(frozen=True)
class _Evaluation:
    """The result of Evaluate. `verdicts` is empty unless both sets have provenance."""

    measurement: Measurement
    control_measurement: Measurement | None
    verdicts: Mapping[VerifiedThreat, Verdict]
    notes: list[str]

    def format_conclusions(self) -> list[str]:
        if self.verdicts:
            return [*format_headlines(self.verdicts), *format_details(self.verdicts)]
        if self.control_measurement is None:
            return []
        return [f"No verdict. {Comparison(self.control_measurement, self.measurement)}", NO_VERDICT_DETAILS]

    def format_report(self) -> str:
        lines = self.measurement.format_lines()
        if self.control_measurement is not None:
            lines = [*self.format_conclusions(), "", *lines, "", "Control:", *self.control_measurement.format_lines()]
        return "\n".join([*lines, *self.notes])


class VerifyProtection(ModelNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAVerifyProtection",
            display_name="Verify Protection",
            description=(
                "Attacks the clean and the protected photos alike, "
                "and gives a verdict on fine-tuning and on face swaps."
            ),
            inputs=[
                *_create_pair_inputs(),
                *attack_inputs.create_recipe_inputs(ATTACK_TITLES),
                io.String.Input(
                    "edits", default="", tooltip=f"Replaces the attack's edits, separated by commas: none; {EDIT_HELP}."
                ),
                *attack_inputs.create_sampling_inputs(),
                schema.create_seed_input(),
                model_selection.create_checkpoint_input(),
                *attack_inputs.create_identity_inputs(),
                schema.create_images_input(
                    "reference_images", "Other photos of the person to compare with.", optional=True
                ),
                schema.create_photo_info_input(),
            ],
            outputs=[
                schema.create_report_output("The verdicts and the metrics."),
                io.String.Output(
                    "verdict",
                    tooltip="On this attack: protected, partly protected, not protected, inconclusive or self-graded.",
                ),
                io.Image.Output("clean_samples", tooltip="Forgeries from the clean photos."),
                io.Image.Output("protected_samples", tooltip="Forgeries from the protected photos."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        checkpoint = CHECKPOINTS.get_choice(values["checkpoint"])
        requires_training = _parse_attack_config(values).recipe.requires_training
        return ModelRequirements(
            choices={"checkpoint": checkpoint, **attack_inputs.select_identity_models(values)},
            list_required_files=partial(list_verification_files, trains=requires_training, optional=False),
            list_optional_files=partial(list_verification_files, trains=requires_training, optional=True),
        )

    @classmethod
    def execute(
        cls,
        clean_images: list[Tensor],
        protected_images: list[Tensor],
        reference_images: list[Tensor] | None = None,
        photo_info: list[PhotoInfo] | None = None,
        **inputs: list[Any],
    ) -> Any:
        from ..haa_engine.evaluation.input_validation import pair_verified_photos
        from ..haa_engine.evaluation.pipeline import verify_photos
        from ..haa_engine.evaluation.report import write_report

        values = schema.unwrap_inputs(inputs)
        attack = _parse_attack_config(values)
        clean_photos = import_photos(clean_images, photo_info)
        protected_photos = import_photos(protected_images)
        pair_verified_photos(clean_photos, protected_photos)  # Raises before any download.
        models = model_selection.prepare_models(cls, values)
        report_directory = prepare_private_directory()
        verification = run_on_device(
            lambda runtime: verify_photos(
                clean_photos,
                protected_photos,
                attack.recipe,
                attack.sampling,
                models,
                edits=attack.edits,
                reference=None if reference_images is None else import_photos(reference_images),
                seed=values["random_seed"],
                device=runtime,
                on_progress=report_progress,
            )
        )
        _, html_path = write_report(verification, report_directory)
        headlines = verification.headlines()
        trials = {CLEAN_LABEL: verification.clean, PROTECTED_LABEL: verification.protected}
        publish_evaluation(
            headlines,
            verification.threats,
            {label: trial.measurement for label, trial in trials.items()},
            {label: trial.images for label, trial in trials.items()},
            [html_path],
        )
        return io.NodeOutput(
            "\n".join([*headlines, "", *verification.format_lines()]),
            verification.verdict.word,
            _export_trial_images(verification.clean),
            _export_trial_images(verification.protected),
        )


class Evaluate(ModelNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id=EVALUATE_NODE_ID,
            display_name="Evaluate",
            description=(
                "Measures how much images resemble a person. With an identically trained control it gives a verdict."
            ),
            inputs=[
                schema.create_images_input(tooltip="Forgeries, from Generate Samples, an image editor or elsewhere."),
                schema.create_images_input("reference_images", "Real photos of the person."),
                attack_inputs.create_prompts_input(
                    "For ImageReward: one per line, each for an equal share of the images."
                ),
                *attack_inputs.create_identity_inputs(),
                schema.create_images_input(
                    "control_images",
                    "The same forgeries from the clean photos. A verdict needs both from Generate Samples.",
                    optional=True,
                ),
            ],
            outputs=[
                schema.create_report_output("Every metric with its 95% confidence interval."),
                io.Float.Output("fdsr", tooltip="The fraction of images with a detected face."),
                io.Float.Output("face_similarity", tooltip="Mean similarity to the person; no face counts as 0."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        return ModelRequirements(attack_inputs.select_identity_models(values), list_identity_files, list_dino_files)

    @classmethod
    def execute(
        cls,
        images: list[Tensor],
        reference_images: list[Tensor],
        control_images: list[Tensor] | None = None,
        **inputs: list[Any],
    ) -> Any:
        from ..haa_engine.evaluation.comparability import validate_comparable
        from ..haa_engine.evaluation.metrics import MetricSuite
        from ..haa_engine.evaluation.pipeline import evaluate_generated_images

        values = schema.unwrap_inputs(inputs)
        models = model_selection.prepare_models(cls, values)
        # Generate Samples outputs None for control_images if no control was trained.
        control_batches = [batch for batch in control_images or [] if batch is not None]
        provenance = get_generation_provenance(images)
        control_provenance = get_generation_provenance(control_batches)
        if provenance and control_provenance:
            validate_comparable(control_provenance, provenance)
        prompts = provenance.sampling.prompts if provenance else attack_inputs.parse_prompts(values["prompts"]) or ("",)

        photos = convert_to_photos(images)
        control_photos = convert_to_photos(control_batches)

        def evaluate_images(runtime: Runtime) -> _Evaluation:
            metric_suite = MetricSuite(
                models,
                import_photos(reference_images),
                runtime,
                report_progress,
                search_all_orientations=provenance is None,
            )
            measurement = metric_suite.measure_images(photos, prompts)
            control_measurement = metric_suite.measure_images(control_photos, prompts) if control_photos else None
            verdicts = {}
            if provenance and control_provenance and control_measurement:
                verdicts = evaluate_generated_images(
                    (control_provenance, provenance),
                    (control_measurement, measurement),
                    metric_suite,
                    runtime,
                    report_progress,
                )
            return _Evaluation(measurement, control_measurement, verdicts, metric_suite.notes)

        evaluation = run_on_device(evaluate_images)
        report = evaluation.format_report()
        if evaluation.control_measurement is None:
            publish_summary(report)
        else:
            publish_evaluation(
                [*evaluation.format_conclusions(), *evaluation.notes],
                evaluation.verdicts,
                {CLEAN_LABEL: evaluation.control_measurement, PROTECTED_LABEL: evaluation.measurement},
                {CLEAN_LABEL: control_photos, PROTECTED_LABEL: photos},
            )
        return io.NodeOutput(report, evaluation.measurement.fdsr.value, evaluation.measurement.face_similarity.value)


class MeasureVisibility(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAMeasureVisibility",
            display_name="Measure Visibility",
            description="Measures how far protected photos are from their originals: PSNR, SSIM and LPIPS.",
            inputs=[*_create_pair_inputs(), schema.create_photo_info_input()],
            outputs=[schema.create_report_output("A line for each photo.")],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, clean_images: list[Tensor], protected_images: list[Tensor], photo_info: list[PhotoInfo] | None = None
    ) -> Any:
        from ..haa_engine.evaluation.visibility import measure_visibility

        clean_photos, protected_photos = _import_pairs(clean_images, protected_images, photo_info)
        measurements, notes = run_on_device(
            lambda runtime: measure_visibility(
                clean_photos, protected_photos, get_model_store(), runtime.device, report_progress
            )
        )
        report = "\n".join([*map(str, measurements), *notes])
        publish_summary(report)
        return io.NodeOutput(report)


def _create_pair_inputs() -> list[Any]:
    return [
        schema.create_images_input("clean_images", "The original photos."),
        schema.create_images_input("protected_images", "The same photos, protected, in any order."),
    ]


def _parse_attack_config(values: InputValues) -> _AttackConfig:
    recipe = attack_inputs.parse_recipe(values)
    sampling = attack_inputs.parse_sampling(values)
    recipe.validate_prompts(*sampling.prompts)
    edits = parse_edits([text for text in values["edits"].split(",") if text.strip()])
    return _AttackConfig(recipe, sampling, resolve_edits(recipe.attack, edits))


def _import_pairs(
    clean_images: list[Tensor], protected_images: list[Tensor], photo_infos: list[PhotoInfo] | None
) -> tuple[list[Photo], list[Photo]]:
    """Return the originals, and their protected copies in the same order and under the same names."""
    from ..haa_engine.evaluation.pairing import pair_photos

    pairs = pair_photos(import_photos(clean_images, photo_infos), import_photos(protected_images))
    return [pair.original for pair in pairs], [replace(pair.copy, name=pair.original.name) for pair in pairs]


def _export_trial_images(trial: "Trial") -> Tensor:
    # The attack "swap" generates no images, but a preview node fails on an empty batch.
    placeholder = Photo(np.zeros((MIN_SIDE, MIN_SIDE, 3), np.uint8))
    return export_generated_images(trial.images or [placeholder], trial.provenance)
