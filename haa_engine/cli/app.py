"""The `haa` entry point.

Command modules import torch and numpy inside their functions, so `haa --help` and argument errors return quickly.
"""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ..models.errors import DownloadError
from ..runtime.errors import HaaError, translate_out_of_ram
from ..runtime.version import VERSION
from .benchmark import run_benchmark
from .console import print_line, print_lines
from .demo import run_demo
from .doctor import run_doctor
from .download import run_download
from .exit_codes import ExitCode
from .forget import run_forget
from .protect import run_protect
from .reward_training import run_face_pairs, run_train_reward
from .verify import run_verify

# A command's docstring is its help text.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demo,
    "protect": run_protect,
    "verify": run_verify,
    "forget": run_forget,
    "download": run_download,
    "doctor": run_doctor,
    "benchmark": run_benchmark,
    "train-reward": run_train_reward,
    "face-pairs": run_face_pairs,
}


def create_app() -> typer.Typer:
    """Return the Typer application with all commands registered."""
    app = typer.Typer(
        help="Protect photos against face forgery by fine-tuned diffusion models.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_accept_global_options)
    for name, command in COMMANDS.items():
        app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit.

    Args:
        arguments: The command line without the program name. Defaults to `sys.argv[1:]`.

    Raises:
        SystemExit: Always. The code is an `ExitCode`. A `HaaError` is printed on stderr, and is the `__cause__`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe cannot encode every file name.
    try:
        with translate_out_of_ram():
            create_app()(arguments, prog_name="haa")
    except HaaError as error:
        message = f"Error: {error}"
        # A download error has lines for each file. In any other, a line break comes from the user's text.
        print_lines(message.splitlines() if isinstance(error, DownloadError) else [message], stderr=True)
        raise SystemExit(ExitCode.FAILURE) from error
    finally:
        _destroy_process_group()


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_line(f"haa {VERSION}")
        raise typer.Exit


def _accept_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede the command's name. Their callbacks handle them."""


def _destroy_process_group() -> None:
    """Under `accelerate launch`, the threads of an open group can abort this process at exit, and so all others."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
