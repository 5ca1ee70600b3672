"""A digest of the engine's source and library versions, which invalidates caches whenever results may change."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

from .packages import ONNXRUNTIME_BUILDS, OPENCV_BUILDS, get_installed_versions

ENGINE_DIRECTORY = Path(__file__).parents[1]
# Glob patterns, relative to ENGINE_DIRECTORY, of the source on which each kind of result depends.
FINE_TUNING_SOURCES = ("runtime/*.py", "images/**/*.py", "models/**/*.py", "fine_tuning/**/*.py")
PROTECTION_SOURCES = (*FINE_TUNING_SOURCES, "protection/**/*.py", "evaluation/transform*.py")
EVALUATION_SOURCES = ("evaluation/**/*.py", "experiments/runner.py", "experiments/diagnostics.py")
ALL_SOURCES = PROTECTION_SOURCES + EVALUATION_SOURCES
NUMERIC_LIBRARIES = (
    "torch",
    "diffusers",
    "transformers",
    "kornia",
    "pillow",
    "insightface",
    *ONNXRUNTIME_BUILDS,
    *OPENCV_BUILDS,
)


@cache
def compute_engine_digest(patterns: tuple[str, ...] = ALL_SOURCES, root: Path = ENGINE_DIRECTORY) -> str:
    """Return 16 hex digits that identify the matching source files and the versions of `NUMERIC_LIBRARIES`.

    The syntax trees are hashed, so comments, docstrings and formatting have no effect. Hashing the output of a
    sample job instead would cover only the code paths that the job executes.

    Args:
        patterns: Glob patterns of Python files.
        root: The directory to which the patterns are relative.
    """
    digest = hashlib.sha256(json.dumps(get_installed_versions(NUMERIC_LIBRARIES)).encode())
    for path in sorted({path for pattern in patterns for path in root.glob(pattern)}):
        digest.update(_dump_without_docstrings(path).encode())
    return digest.hexdigest()[:16]


def _dump_without_docstrings(path: Path) -> str:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(tree)
