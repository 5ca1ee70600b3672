"""Install the packages that this Python lacks and, with --models, download the default models.

ComfyUI-Manager runs this script automatically and without arguments, so that case is fast and downloads no model.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

PACK_DIRECTORY = Path(__file__).absolute().parent


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", metavar="NAME", help="also download these, or the defaults (4.1 GB)")
    parser.add_argument("--doctor", action="store_true", help="also report the device, models and package conflicts")
    parser.add_argument("--haa", nargs=argparse.REMAINDER, help="also run `haa` with all the arguments that follow")
    return parser.parse_args()


def restart_without_user_site() -> None:
    """Rerun this script with `-s` if ComfyUI uses it; otherwise user-site packages would count as installed."""
    from haa_engine.runtime import commands

    if commands.should_disable_user_site() and not sys.flags.no_user_site:
        sys.exit(subprocess.run(commands.build_python_arguments(__file__, *sys.argv[1:]), check=False).returncode)


def install_missing_packages() -> None:
    """Run pip for the unmet requirements, exit if it fails, and print a warning for each remaining conflict."""
    from haa_engine.runtime import commands, packages

    for arguments in packages.plan_installs(PACK_DIRECTORY / "requirements.txt"):
        if subprocess.run(commands.build_pip_arguments("install", *arguments), check=False).returncode:
            sys.exit(f"Error: could not install {' '.join(arguments)}; see the installer's output above.")
    importlib.invalidate_caches()
    for conflict in packages.find_conflicts():
        print(f"Warning: {conflict}")


def run_haa(arguments: list[str]) -> None:
    """Run the `haa` command in this process, and exit only if it fails."""
    from haa_engine.cli.app import main as haa_main

    try:
        haa_main(arguments)
    except SystemExit as exit_request:
        if exit_request.code:
            raise


def main() -> None:
    options = parse_options()
    # The embedded Python of portable ComfyUI does not add the script's directory to sys.path.
    sys.path.insert(0, str(PACK_DIRECTORY))
    restart_without_user_site()
    install_missing_packages()
    if options.models is not None:
        run_haa(["download", *options.models])
    if options.doctor:
        run_haa(["doctor"])
    if options.haa is not None:
        run_haa(options.haa)


if __name__ == "__main__":
    main()
