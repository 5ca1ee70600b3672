"""Protect photos against face forgery by fine-tuned diffusion models.

Public names are imported lazily, so importing the package does not import torch.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

# ComfyUI and install.py ignore `requires-python`, and would otherwise report only a SyntaxError.
if sys.version_info < (3, 12):  # noqa: UP036
    raise ImportError(f"Protect Faces needs Python 3.12 or later, and {sys.executable} is older.")

# Type checkers read these imports, and the interpreter reads the table below. A test checks that they agree.
if TYPE_CHECKING:
    from .album.album import AlbumPaths as AlbumPaths
    from .album.discovery import SourceFile as SourceFile
    from .album.outcome import FaceChoice as FaceChoice
    from .album.outcome import FaceMatch as FaceMatch
    from .album.outcome import Outcome as Outcome
    from .album.outcome import OutcomeStatus as OutcomeStatus
    from .album.output_audit import FindingKind as FindingKind
    from .album.output_audit import OutputFinding as OutputFinding
    from .album.pipeline import protect_album as protect_album
    from .album.result import AlbumResult as AlbumResult
    from .album.selection import ReferencePerson as ReferencePerson
    from .evaluation.fine_tuning_attack import GenerationProvenance as GenerationProvenance
    from .evaluation.fine_tuning_attack import Trial as Trial
    from .evaluation.judges import Embedding as Embedding
    from .evaluation.judges import Judge as Judge
    from .evaluation.measurement import FaceReading as FaceReading
    from .evaluation.measurement import Measurement as Measurement
    from .evaluation.measurement import SwapReading as SwapReading
    from .evaluation.pipeline import verify_photos as verify_photos
    from .evaluation.report import write_report as write_report
    from .evaluation.result import Verification as Verification
    from .evaluation.statistics import Estimate as Estimate
    from .evaluation.transforms import Edit as Edit
    from .evaluation.verdict import DinoOutcome as DinoOutcome
    from .evaluation.verdict import EditingEvidence as EditingEvidence
    from .evaluation.verdict import FaceSwapEvidence as FaceSwapEvidence
    from .evaluation.verdict import FineTuningEvidence as FineTuningEvidence
    from .evaluation.verdict import Verdict as Verdict
    from .evaluation.verdict import VerdictCaveat as VerdictCaveat
    from .evaluation.verdict import VerdictLevel as VerdictLevel
    from .evaluation.verdict import VerdictReason as VerdictReason
    from .evaluation.verdict import VerifiedThreat as VerifiedThreat
    from .evaluation.visibility import Visibility as Visibility
    from .experiments.benchmark import run_benchmark as run_benchmark
    from .experiments.records import BenchmarkResult as BenchmarkResult
    from .fine_tuning.config import Recipe as Recipe
    from .fine_tuning.config import Sampling as Sampling
    from .fine_tuning.config import recipe as recipe
    from .fine_tuning.fine_tuner import FineTunedWeights as FineTunedWeights
    from .fine_tuning.fine_tuner import TrainingProvenance as TrainingProvenance
    from .images.difference import PixelDifference as PixelDifference
    from .images.errors import ImageError as ImageError
    from .images.errors import ImageErrorCode as ImageErrorCode
    from .images.geometry import Box as Box
    from .images.geometry import Point as Point
    from .images.io.discovery import PhotoListing as PhotoListing
    from .images.io.discovery import find_photos as find_photos
    from .images.io.reader import read_photo as read_photo
    from .images.io.reader import read_photos as read_photos
    from .images.io.writer import save_photo as save_photo
    from .images.io.writer import save_photos as save_photos
    from .images.photo import Padding as Padding
    from .images.photo import Photo as Photo
    from .images.photo import Pixels as Pixels
    from .images.photo import Provenance as Provenance
    from .models.catalog.entries import CatalogEntry as CatalogEntry
    from .models.catalog.entries import ModelFile as ModelFile
    from .models.catalog.store import ModelStore as ModelStore
    from .models.config import ModelConfig as ModelConfig
    from .models.diffusion.denoiser import DenoisingOutput as DenoisingOutput
    from .models.diffusion.model import WeightOverrides as WeightOverrides
    from .models.errors import MissingModelError as MissingModelError
    from .models.errors import ModelError as ModelError
    from .models.facade import Models as Models
    from .models.face.detection import Face as Face
    from .models.needs import HasNeeds as HasNeeds
    from .models.needs import ModelChoice as ModelChoice
    from .models.needs import Needs as Needs
    from .protection.config import Budget as Budget
    from .protection.config import MethodPart as MethodPart
    from .protection.config import Noising as Noising
    from .protection.config import StepRule as StepRule
    from .protection.config import Surrogate as Surrogate
    from .protection.config import Viewing as Viewing
    from .protection.losses.base import Score as Score
    from .protection.losses.base import TargetThreat as TargetThreat
    from .protection.losses.base import Term as Term
    from .protection.losses.context import Batch as Batch
    from .protection.losses.registry import term as term
    from .protection.marks import ProtectionWarning as ProtectionWarning
    from .protection.marks import WarningKind as WarningKind
    from .protection.marks import WeaknessCause as WeaknessCause
    from .protection.method import Method as Method
    from .protection.pipeline import compute_protection as compute_protection
    from .protection.pipeline import protect_photos as protect_photos
    from .protection.presets import preset as preset
    from .protection.result import Protected as Protected
    from .protection.result import ScoreChange as ScoreChange
    from .protection.result import Scores as Scores
    from .protection.similarity_meter import FaceSimilarities as FaceSimilarities
    from .protection.target_faces import IdentityEmbeddings as IdentityEmbeddings
    from .protection.target_faces import TargetFace as TargetFace
    from .runtime.device import Runtime as Runtime
    from .runtime.errors import DependencyError as DependencyError
    from .runtime.errors import DeviceError as DeviceError
    from .runtime.errors import DiskFullError as DiskFullError
    from .runtime.errors import FileAccessError as FileAccessError
    from .runtime.errors import FileFormatError as FileFormatError
    from .runtime.errors import HaaError as HaaError
    from .runtime.errors import InsufficientMemoryError as InsufficientMemoryError
    from .runtime.errors import InvalidArgumentError as InvalidArgumentError
    from .runtime.errors import PhotoError as PhotoError
    from .runtime.errors import UnknownChoiceError as UnknownChoiceError
    from .runtime.progress import LossCurves as LossCurves
    from .runtime.progress import Progress as Progress
    from .runtime.progress import ProgressCallback as ProgressCallback
    from .storage.album_records import AlbumRecord as AlbumRecord
    from .storage.album_records import RecordWarning as RecordWarning
    from .storage.album_records import RecordWarningCode as RecordWarningCode
    from .storage.album_records import StoredBox as StoredBox
    from .storage.errors import AlreadyProtectedError as AlreadyProtectedError
    from .storage.records import Record as Record

_NAMES_BY_MODULE = {
    "album.album": ("AlbumPaths",),
    "album.discovery": ("SourceFile",),
    "album.outcome": ("FaceChoice", "FaceMatch", "Outcome", "OutcomeStatus"),
    "album.output_audit": ("FindingKind", "OutputFinding"),
    "album.pipeline": ("protect_album",),
    "album.result": ("AlbumResult",),
    "album.selection": ("ReferencePerson",),
    "evaluation.fine_tuning_attack": ("GenerationProvenance", "Trial"),
    "evaluation.judges": ("Embedding", "Judge"),
    "evaluation.measurement": ("FaceReading", "Measurement", "SwapReading"),
    "evaluation.pipeline": ("verify_photos",),
    "evaluation.report": ("write_report",),
    "evaluation.result": ("Verification",),
    "evaluation.statistics": ("Estimate",),
    "evaluation.transforms": ("Edit",),
    "evaluation.verdict": (
        "DinoOutcome",
        "EditingEvidence",
        "FaceSwapEvidence",
        "FineTuningEvidence",
        "Verdict",
        "VerdictCaveat",
        "VerdictLevel",
        "VerdictReason",
        "VerifiedThreat",
    ),
    "evaluation.visibility": ("Visibility",),
    "experiments.benchmark": ("run_benchmark",),
    "experiments.records": ("BenchmarkResult",),
    "fine_tuning.config": ("Recipe", "Sampling", "recipe"),
    "fine_tuning.fine_tuner": ("FineTunedWeights", "TrainingProvenance"),
    "images.difference": ("PixelDifference",),
    "images.errors": ("ImageError", "ImageErrorCode"),
    "images.geometry": ("Box", "Point"),
    "images.io.discovery": ("PhotoListing", "find_photos"),
    "images.io.reader": ("read_photo", "read_photos"),
    "images.io.writer": ("save_photo", "save_photos"),
    "images.photo": ("Padding", "Photo", "Pixels", "Provenance"),
    "models.catalog.entries": ("CatalogEntry", "ModelFile"),
    "models.catalog.store": ("ModelStore",),
    "models.config": ("ModelConfig",),
    "models.diffusion.denoiser": ("DenoisingOutput",),
    "models.diffusion.model": ("WeightOverrides",),
    "models.errors": ("MissingModelError", "ModelError"),
    "models.facade": ("Models",),
    "models.face.detection": ("Face",),
    "models.needs": ("HasNeeds", "ModelChoice", "Needs"),
    "protection.config": ("Budget", "MethodPart", "Noising", "StepRule", "Surrogate", "Viewing"),
    "protection.losses.base": ("Score", "TargetThreat", "Term"),
    "protection.losses.context": ("Batch",),
    "protection.losses.registry": ("term",),
    "protection.marks": ("ProtectionWarning", "WarningKind", "WeaknessCause"),
    "protection.method": ("Method",),
    "protection.pipeline": ("compute_protection", "protect_photos"),
    "protection.presets": ("preset",),
    "protection.result": ("Protected", "ScoreChange", "Scores"),
    "protection.similarity_meter": ("FaceSimilarities",),
    "protection.target_faces": ("IdentityEmbeddings", "TargetFace"),
    "runtime.device": ("Runtime",),
    "runtime.errors": (
        "DependencyError",
        "DeviceError",
        "DiskFullError",
        "FileAccessError",
        "FileFormatError",
        "HaaError",
        "InsufficientMemoryError",
        "InvalidArgumentError",
        "PhotoError",
        "UnknownChoiceError",
    ),
    "runtime.progress": ("LossCurves", "Progress", "ProgressCallback"),
    "storage.album_records": ("AlbumRecord", "RecordWarning", "RecordWarningCode", "StoredBox"),
    "storage.errors": ("AlreadyProtectedError",),
    "storage.records": ("Record",),
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

# Hidden from type checkers, which would otherwise accept any attribute of the package.
if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_BY_NAME)

    def __getattr__(name):
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)
