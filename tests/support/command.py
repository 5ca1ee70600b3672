"""Command-line options that select the files of a `Models`."""


def _build_path_options(models, field_names):
    paths = {name: getattr(models, name) for name in field_names}
    return [f"--{name.replace('_', '-')}={path}" for name, path in paths.items() if path]


def build_protect_options(models):
    """Return the model options of `haa protect`."""
    options = _build_path_options(models, ("checkpoint", "image_reward", "face_reward", "detector"))
    return [*options, f"--recognizer={models.protecting_recognizer}", "--encoder=none"]


def build_verify_options(models):
    """Return the model options of `haa verify`."""
    options = _build_path_options(models, ("checkpoint", "image_reward", "detector", "recognizer"))
    return [*options, f"--dino={models.dino or 'none'}"]
