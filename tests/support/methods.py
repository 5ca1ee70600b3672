"""The presets of earlier releases, as changes to the preset `frozen`. CHANGELOG.md lists the same values."""

from haa_engine import term

STANDARD_0_3_0_SETTINGS = {
    "budget_levels": 8,
    "steps": 60,
    "step_fraction": 0.2,
    "momentum": 0.8,
    "balance_terms": True,
    "edit_chance": 0.8,
    "masking": 0.8,
    "max_timestep": 200,
    "redetect_faces": False,
    "denoising_weight": 0.2,
    "face_reward_weight": 0.5,
    "identity_weight": 1,
}

_STANDARD_0_5_0_TERMS = [
    term("denoising", weight=0.3, every=12),
    term("image_reward", weight=0.1, every=12),
    term("face_reward", weight=0.15, redetect_faces=False, every=12),
    term("identity", weight=0.45, every=12),
    term("latent", weight=0.7, tiled_target=True, encoders=("checkpoint", "sdxl"), every=4),
    term("pixel_identity", weight=2.0, coarse=True),
]
STANDARD_0_5_0_SETTINGS = {
    "terms": _STANDARD_0_5_0_TERMS,
    "budget_levels": 8,
    "masking": 0.5,
    "colour_masking": 0.5,
    "steps": 96,
    "step_fraction": 0.45,
    "step_decay": 0.85,
    "momentum": 0.88,
    "balance_terms": True,
    "softness": 0.8,
    "edit_chance": 0.1,
    "max_timestep": 200,
}
QUICK_0_5_0_SETTINGS = {
    "terms": [term("pixel_identity")],
    "budget_levels": 8,
    "faces_only": True,
    "steps": 100,
    "step_fraction": 0.4,
    "step_decay": 0.9,
    "momentum": 0.9,
    "balance_terms": True,
    "edit_chance": 0.2,
    "view_size": 320,
}
_NEWER_ENCODERS_0_5_0 = term("latent", weight=0.25, tiled_target=True, encoders=("flux", "qwen", "flux2"), every=4)
CHANGED_PRESETS_0_5_0 = {
    "subtle": STANDARD_0_5_0_SETTINGS | {"budget_levels": 4},
    "standard": STANDARD_0_5_0_SETTINGS,
    "quick": QUICK_0_5_0_SETTINGS,
    "strong": STANDARD_0_5_0_SETTINGS | {"budget_levels": 16, "terms": [*_STANDARD_0_5_0_TERMS, _NEWER_ENCODERS_0_5_0]},
}


def resolve_0_5_0_preset(name, changes):
    """Return the preset name and the changes that give what `preset(name, **changes)` gave in release 0.5.0."""
    if name in CHANGED_PRESETS_0_5_0:
        return "frozen", CHANGED_PRESETS_0_5_0[name] | changes
    return name, changes
