import subprocess
import sys

import pytest

from haa_engine.cli.app import COMMANDS
from haa_engine.images.sites import SITES
from haa_engine.protection.presets import PRESETS, UNLISTED_PRESETS
from haa_engine.runtime.version import VERSION

from support.paths import PROJECT_ROOT


def test_help_does_not_import_heavy_packages():
    script = f"""
import contextlib, sys
from haa_engine.cli.app import main
for arguments in {[["--version"], ["--help"], *([command, "--help"] for command in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        main(arguments)
print(sorted({{"torch", "diffusers", "numpy"}} & set(sys.modules)))
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert process.stdout.splitlines()[-1:] == ["[]"], process.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_command_prints_help(run_cli, command):
    result = run_cli(command, "--help")
    assert result.exit_code == 0
    assert f"haa {command}" in result.stdout


def test_main_prints_haa_error_as_one_line(run_cli, tmp_path):
    result = run_cli("protect", tmp_path, "--out", tmp_path / "out", "--preset=two\nlines")
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert line.startswith("Error: ")


def test_version_option_prints_version(run_cli):
    assert run_cli("--version") == (0, f"haa {VERSION}\n", "")


def test_protect_help_names_every_listed_preset_and_site(run_cli):
    help_text = "".join(run_cli("protect", "--help").stdout.split())
    assert [name for name in (*PRESETS, *SITES) if name not in help_text] == list(UNLISTED_PRESETS)
