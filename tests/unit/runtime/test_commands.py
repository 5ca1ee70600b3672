import json
import subprocess
import sys

import pytest

from haa_engine.runtime import commands

from support.paths import PROJECT_ROOT

requires_posix_shell = pytest.mark.skipif(commands.IS_WINDOWS, reason="needs a POSIX shell")


@requires_posix_shell
def test_format_shell_command_quotes_for_posix_shell():
    arguments = ["a b", "it's", "$HOME", "`id`", "x>=1", "фото; exit 1", '"']
    echo = commands.build_python_arguments("-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *arguments)
    output = subprocess.check_output(commands.format_shell_command(echo, echo), shell=True, text=True)
    assert [json.loads(line) for line in output.splitlines()] == [arguments, arguments]


def test_format_shell_command_quotes_for_powershell_and_cmd(monkeypatch):
    monkeypatch.setattr(commands, "IS_WINDOWS", True)
    assert commands.format_shell_command([r"C:\py\python.exe", "-m", "pip"]) == r"C:\py\python.exe -m pip"
    assert commands.format_shell_command([r"C:\O'Neil $x\python.exe", "a<1"], ["b", "%PATH%", "c d\\"]) == (
        r"""[PowerShell]  & 'C:\O''Neil $x\python.exe' 'a<1'; b '%PATH%' 'c d\'  """
        r'''[cmd]  "C:\O'Neil $x\python.exe" "a<1" && b ""^%"PATH"^%"" "c d\\"'''
    )


@requires_posix_shell
@pytest.mark.parametrize("is_node_pack", [False, True])
def test_format_haa_command_runs_without_haa_on_path(monkeypatch, tmp_path, is_node_pack):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(commands, "IS_NODE_PACK", is_node_pack)
    command_line = commands.format_haa_command("download", "no such model")
    process = subprocess.run(command_line, shell=True, cwd=PROJECT_ROOT, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("Error:")
    assert "'no such model'" in process.stderr


def test_build_pip_arguments_disables_user_site_for_portable_python(monkeypatch):
    monkeypatch.setattr(sys, "executable", r"C:\ComfyUI\python_embeded\python.exe")
    assert commands.build_pip_arguments("install", "x")[:2] == [sys.executable, "-s"]
