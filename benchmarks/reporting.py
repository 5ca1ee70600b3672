"""Argument parsing, timing and table output, shared by the benchmark scripts."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser whose help shows `description`, a script's docstring, with its line breaks."""
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def measure_seconds(function: Callable[..., object], *args: object) -> float:
    """Return the wall-clock time of `function(*args)`."""
    start_time = time.perf_counter()
    function(*args)
    return time.perf_counter() - start_time


def print_table_header(headings: Sequence[str]) -> None:
    """Start a Markdown table."""
    print()
    print_table_row(headings)
    print("|---" * len(headings) + "|")


def print_table_row(values: Iterable[object]) -> None:
    """Print a row immediately, since the next one can take minutes."""
    print(f"| {' | '.join(map(str, values))} |", flush=True)
