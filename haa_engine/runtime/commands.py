"""Command lines that target the running interpreter, and their formatting for POSIX shells, PowerShell and cmd.

install.py imports this module before any dependency is installed, so it may import only the standard library.
"""

import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib import util
from pathlib import Path

PACK_DIRECTORY = Path(__file__).absolute().parents[2]
IS_NODE_PACK = PACK_DIRECTORY.parent.name == "custom_nodes"
IS_WINDOWS = sys.platform == "win32"
# An argument that needs no quoting in either PowerShell or cmd.
WINDOWS_SAFE_ARGUMENT = re.compile(r"[\w./\\:=+-]+")


def should_disable_user_site() -> bool:
    """Return whether Python needs `-s`: portable ComfyUI passes it, but install.py is usually started without it."""
    return bool(sys.flags.no_user_site) or "python_embeded" in sys.executable


def build_python_arguments(*arguments: str) -> list[str]:
    """Return the argument list that runs this interpreter with `arguments`."""
    flags = ["-s"] if should_disable_user_site() else []
    return [sys.executable, *flags, *arguments]


def build_pip_arguments(action: str, *arguments: str) -> list[str]:
    """Return the argument list of a non-interactive pip command, which uses uv if this interpreter has no pip.

    Args:
        action: "install" or "uninstall".
        *arguments: Requirements and further options.
    """
    if util.find_spec("pip") is None and (uv_arguments := _find_uv()):
        return [*uv_arguments, "pip", action, "--python", sys.executable, *arguments]
    flags = ["-y"] if action == "uninstall" else []
    return build_python_arguments("-m", "pip", action, *flags, *arguments)


def build_haa_arguments(*arguments: str) -> list[str]:
    """Return the argument list that runs `haa`, which is not on PATH in a node pack or an inactive environment."""
    if IS_NODE_PACK:
        return build_python_arguments(str(PACK_DIRECTORY / "install.py"), "--haa", *arguments)
    if shutil.which("haa"):
        return ["haa", *arguments]
    return build_python_arguments("-m", "haa_engine", *arguments)


def format_pip_command(action: str, *arguments: str) -> str:
    """Return `build_pip_arguments` as a line to paste into a shell."""
    return format_shell_command(build_pip_arguments(action, *arguments))


def format_haa_command(*arguments: str) -> str:
    """Return `build_haa_arguments` as a line to paste into a shell."""
    return format_shell_command(build_haa_arguments(*arguments))


def format_shell_command(*commands: Sequence[str]) -> str:
    """Return one quoted line that runs the argument lists `commands` in sequence.

    On Windows, the line has a labelled variant for PowerShell and one for cmd if their syntax differs.
    """
    if not IS_WINDOWS:
        return " && ".join(map(shlex.join, commands))
    # Windows PowerShell 5 has no && operator.
    powershell_line = "; ".join(map(_join_for_powershell, commands))
    cmd_line = " && ".join(map(_join_for_cmd, commands))
    if powershell_line == cmd_line:
        return cmd_line
    return f"[PowerShell]  {powershell_line}  [cmd]  {cmd_line}"


def _find_uv() -> list[str] | None:
    if util.find_spec("uv"):
        return build_python_arguments("-m", "uv")
    executable = shutil.which("uv")
    return [executable] if executable else None


def _join_for_powershell(command: Sequence[str]) -> str:
    line = " ".join(map(_quote_for_powershell, command))
    return f"& {line}" if line.startswith("'") else line


def _quote_for_powershell(argument: str) -> str:
    if WINDOWS_SAFE_ARGUMENT.fullmatch(argument):
        return argument
    # Typographic single quotes also terminate a string, so they are doubled too.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", argument) + "'"


def _join_for_cmd(command: Sequence[str]) -> str:
    return " ".join(map(_quote_for_cmd, command))


def _quote_for_cmd(argument: str) -> str:
    if WINDOWS_SAFE_ARGUMENT.fullmatch(argument):
        return argument
    # cmd expands %NAME% even inside quotes, and a trailing backslash would escape the closing quote.
    return "^%".join('"' + re.sub(r"\\+$", r"\g<0>\g<0>", part) + '"' for part in argument.split("%"))
