"""Static analysis of source files. It sees imports in functions and under TYPE_CHECKING, and executes nothing."""

import ast
from functools import cache


@cache
def parse_file(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def find_module_file(path):
    """Return the file of the module or package at `path`, which has no suffix, or None."""
    for candidate in (path / "__init__.py", path.with_name(f"{path.name}.py")):
        # The comparison is for case-insensitive file systems.
        if candidate.is_file() and candidate.name in (entry.name for entry in candidate.parent.iterdir()):
            return candidate
    return None


@cache
def list_relative_imports(path):
    """Return `(local_name, file, imported_name)` for each relative import. `imported_name` is None for a module."""
    imports = []
    for node in ast.walk(parse_file(path)):
        if not (isinstance(node, ast.ImportFrom) and node.level):
            continue
        source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
        for alias in node.names:
            local_name = alias.asname or alias.name
            if submodule := find_module_file(source / alias.name):
                imports.append((local_name, submodule, None))
            else:
                source_file = find_module_file(source)
                assert source_file, f"{path}:{node.lineno} imports from a module that does not exist"
                imports.append((local_name, source_file, alias.name))
    return imports


def find_definition(path, name):
    """Return `(file, statement)` for a module-level name, following relative imports. None if it is external."""
    for statement in parse_file(path).body:
        match statement:
            case (
                ast.ClassDef(name=defined_name)
                | ast.FunctionDef(name=defined_name)
                | ast.TypeAlias(name=ast.Name(defined_name))
                | ast.Assign(targets=[ast.Name(defined_name)])
            ) if defined_name == name:
                return path, statement
    for local_name, source_file, imported_name in list_relative_imports(path):
        if local_name == name and imported_name:
            return find_definition(source_file, imported_name)
    return None
