"""Builds a `Protected` from given measurements, without running a job."""

from haa_engine import Box, Face, Protected, preset
from haa_engine.images.difference import PixelDifference
from haa_engine.protection.losses.reward import ImageReward
from haa_engine.protection.result import ScoreChange
from haa_engine.protection.similarity_meter import SimilarityMeter

from . import tiny

IMPROVED_REWARD = ScoreChange("image", ImageReward.score, 0, 1.0, 0.0)


def create_result(
    preset_name="standard",
    similarities=(0.0,),
    score_changes=(IMPROVED_REWARD,),
    change_levels=8,
    posted_similarities=None,
    **fields,
):
    photo = tiny.create_photo()
    return Protected(
        photo=photo,
        original=photo,
        faces=[Face(Box(0, 0, 10, 10), 1.0) for _ in similarities],
        method=preset(preset_name),
        change=PixelDifference(change_levels, 35.0),
        score_changes=list(score_changes),
        clean_likenesses=[{"recognizer": 1.0} for _ in similarities],
        likenesses=[{"recognizer": similarity} for similarity in similarities],
        posted_likenesses=[{"recognizer": similarity} for similarity in posted_similarities or similarities],
        _similarity_meter=SimilarityMeter([], []),
        **fields,
    )
