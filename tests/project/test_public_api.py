import ast
import shutil
import subprocess
import sys

import pytest

import haa_engine

from support.paths import PROJECT_ROOT
from support.source_index import find_definition, list_relative_imports

PACKAGE_FILE = PROJECT_ROOT / "haa_engine" / "__init__.py"
# Only the engine calls these, although their names have no underscore.
INTERNAL_MEMBERS = {"Batch.__init__", "FineTunedWeights.apply_to"}


def is_public(name):
    return not name.startswith("_") or name in ("__init__", "__call__")


def list_annotations(statement):
    """Return the type expressions in the public interface of a function, a class or a type alias."""
    match statement:
        case ast.FunctionDef(name=name) if is_public(name):
            parameters = [node for node in ast.walk(statement.args) if isinstance(node, ast.arg)]
            return [*(parameter.annotation for parameter in parameters), statement.returns]
        case ast.AnnAssign(target=ast.Name(name)) if is_public(name):
            return [statement.annotation]
        case ast.ClassDef(name=name):
            fields = [member for member in statement.body if isinstance(member, ast.AnnAssign)]
            methods = [member for member in statement.body if isinstance(member, ast.FunctionDef)]
            members = fields + [method for method in methods if f"{name}.{method.name}" not in INTERNAL_MEMBERS]
            return [*statement.bases, *(annotation for member in members for annotation in list_annotations(member))]
        case ast.TypeAlias() | ast.Assign():
            return [statement.value]
    return []


def list_type_names(annotation):
    names = []
    for node in ast.walk(annotation) if annotation else ():
        if isinstance(node, ast.Name):
            names.append(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # A forward reference.
            names += node.value.replace("|", " ").replace("[", " ").replace("]", " ").replace(",", " ").split()
    return names


def test_every_engine_type_in_public_signature_is_exported():
    exported = {name: find_definition(PACKAGE_FILE, name) for name in haa_engine.__all__}
    missing = set()
    for exported_name, (path, statement) in exported.items():
        for annotation in list_annotations(statement):
            for type_name in list_type_names(annotation):
                definition = find_definition(path, type_name)
                if definition and definition not in exported.values():
                    missing.add(f"{definition[0].relative_to(PACKAGE_FILE.parent)}: {type_name} (in {exported_name})")
    assert sorted(missing) == []


def test_lazy_exports_match_type_checking_imports():
    imports = {name: file for name, file, _ in list_relative_imports(PACKAGE_FILE)}
    assert sorted(imports) == haa_engine.__all__
    for name, file in imports.items():
        module_name = ".".join(file.relative_to(PROJECT_ROOT).with_suffix("").parts)
        assert getattr(haa_engine, name) is getattr(sys.modules[module_name], name)


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="any_typo"):
        _ = haa_engine.any_typo


def test_mypy_rejects_unknown_attributes(tmp_path):
    pytest.importorskip("mypy")
    # Following all imports would analyse torch, which takes minutes, so mypy gets a copy of two files.
    source_paths = ["haa_engine/__init__.py", "haa_engine/protection/method.py"]
    (tmp_path / "haa_engine" / "protection").mkdir(parents=True)
    for source_path in source_paths:
        shutil.copy(PROJECT_ROOT / source_path, tmp_path / source_path)
    script = "import haa_engine as haa\nhaa.Method().budget\nhaa.Method().any_typo\nhaa.any_typo\n"
    (tmp_path / "script.py").write_text(script)
    options = ["--config-file=", "--follow-imports=skip", "--no-site-packages", f"--cache-dir={tmp_path / 'cache'}"]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *source_paths, "script.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    errors = [line for line in process.stdout.splitlines() if line.startswith("script.py:") and ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["3", "4"], process.stdout + process.stderr
    assert all(line.endswith("[attr-defined]") for line in errors)
