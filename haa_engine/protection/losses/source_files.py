"""Hashing of the source files that a custom term depends on."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType

# Cache keys cover the engine separately, and installed libraries are not the term's own code.
_EXCLUDED_DIRECTORIES = (Path(__file__).parents[2], Path(sysconfig.get_path("stdlib")))
_PACKAGE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


def hash_module_sources(module_name: str) -> bytes | None:
    """Hash a module's file, and those of the user's modules that it imports at top level, directly or indirectly.

    Returns:
        None if the module has no file, as in a notebook.
    """
    root_path = _get_source_path(module_name)
    if root_path is None:
        return None
    paths_by_module = {module_name: root_path}
    pending_names = [module_name]
    while pending_names:
        for name in _iterate_imported_modules(pending_names.pop()):
            path = _get_source_path(name)
            if name not in paths_by_module and path and not _is_library_file(path):
                paths_by_module[name] = path
                pending_names.append(name)
    return b"".join(sorted(hashlib.sha256(path.read_bytes()).digest() for path in set(paths_by_module.values())))


def _iterate_imported_modules(module_name: str) -> Iterator[str]:
    for value in list(vars(sys.modules[module_name]).values()):
        if isinstance(value, ModuleType):
            yield value.__name__
        else:
            yield (value if isinstance(value, type | FunctionType) else type(value)).__module__


def _get_source_path(module_name: str) -> Path | None:
    file_name = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file_name) if file_name and Path(file_name).is_file() else None


def _is_library_file(path: Path) -> bool:
    return bool(_PACKAGE_DIRECTORY_NAMES & set(path.parts)) or any(map(path.is_relative_to, _EXCLUDED_DIRECTORIES))
