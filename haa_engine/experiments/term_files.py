"""Importing Python files that define custom loss terms, so that experiment files can name them."""

import hashlib
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from ..protection.losses.registry import get_term_types
from .errors import TermImportError, TermImportErrorCode

# The modules that term files imported from their own directories. A later import reloads them, because the source
# digest would otherwise describe an edited file whose earlier code is still running.
_sibling_module_names: set[str] = set()


class _UncachedLoader(SourceFileLoader):
    """Ignores cached bytecode, which counts as current after an edit of equal size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_term_files(paths: Sequence[str | os.PathLike[str]]) -> None:
    """Execute each file, which registers its `Term` subclasses. A file can import the modules in its directory.

    Raises:
        TermImportError: A file is missing, raises an exception or defines no term, or two files define one name.
    """
    while _sibling_module_names:
        sys.modules.pop(_sibling_module_names.pop(), None)
    defining_paths: dict[str, Path] = {}
    for path in dict.fromkeys(Path(path).expanduser().resolve() for path in paths):
        previous_types = get_term_types()
        _execute_file(path)
        new_types = [term_type for name, term_type in get_term_types().items() if term_type != previous_types.get(name)]
        if not new_types:
            message = f"{path} defines no subclass of haa_engine.Term."
            raise TermImportError(message, code=TermImportErrorCode.NO_TERMS, path=path)
        for term_type in new_types:
            source_path = _get_source_path(term_type.__module__) or path
            first_path = defining_paths.setdefault(term_type.name, source_path)
            if first_path != source_path:
                message = f"Both {first_path} and {source_path} define the term '{term_type.name}'. Rename one."
                raise TermImportError(message, code=TermImportErrorCode.DUPLICATE_NAME, term=term_type.name)


def _execute_file(path: Path) -> None:
    if not path.is_file():
        raise TermImportError(f"{path} is not a file.", code=TermImportErrorCode.NOT_FOUND, path=path)
    # The name is unique, so that a file such as `random.py` replaces no other module.
    loader = _UncachedLoader(f"haa_terms_{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}", str(path))
    module = ModuleType(loader.name)
    module.__file__ = loader.path
    sys.modules[loader.name] = module
    previous_module_names = set(sys.modules)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line_number = frames[-1].lineno if frames else getattr(error, "lineno", None)
        location = f"{path}, line {line_number}" if line_number else path
        raise TermImportError(
            f"{location}: {type(error).__name__}: {error}",
            code=TermImportErrorCode.EXECUTION_FAILED,
            path=path,
            line_number=line_number,
        ) from error
    finally:
        new_module_names = set(sys.modules) - previous_module_names
        _sibling_module_names.update(name for name in new_module_names if _is_found_in(name, path.parent))


def _is_found_in(module_name: str, directory: Path) -> bool:
    """Whether `directory` provides the module's top-level name. The engine itself is never reloaded."""
    top_level_name = module_name.partition(".")[0]
    path = _get_source_path(module_name)
    if path is None or top_level_name == __name__.partition(".")[0]:
        return False
    return path == directory / f"{top_level_name}.py" or path.is_relative_to(directory / top_level_name)


def _get_source_path(module_name: str) -> Path | None:
    file_name = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file_name).resolve() if isinstance(file_name, str) else None
