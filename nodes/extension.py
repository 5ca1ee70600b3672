"""The node classes that ComfyUI registers."""

from typing import Any

from comfy_api.latest import ComfyExtension

from .album import ProtectAlbum
from .demo import LoadDemo
from .evaluation import Evaluate, MeasureVisibility, VerifyProtection
from .fine_tuning import DreamBoothTest, EditPhotos, GenerateSamples
from .host.refusals import add_refusal_reporting
from .inspection import DetectFaces, OneStepDecode, ScoreAesthetics
from .legacy import LegacyAttack
from .losses import create_chain_node_classes
from .models import LoadDiffusionModel, LoadRewardModels
from .photos import ComparePhotos, LoadPhotos
from .protection import Attack, ProtectFaces
from .saving import SaveProtectedPhotos


class HaaExtension(ComfyExtension):
    async def get_node_list(self) -> list[Any]:
        node_classes = [
            ProtectFaces,
            ProtectAlbum,
            LoadPhotos,
            SaveProtectedPhotos,
            LoadDiffusionModel,
            LoadRewardModels,
            Attack,
            DetectFaces,
            OneStepDecode,
            ScoreAesthetics,
            VerifyProtection,
            EditPhotos,
            DreamBoothTest,
            GenerateSamples,
            Evaluate,
            MeasureVisibility,
            ComparePhotos,
            LoadDemo,
            LegacyAttack,
            *create_chain_node_classes(),
        ]
        return [add_refusal_reporting(node_class) for node_class in node_classes]
