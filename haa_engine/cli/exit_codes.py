"""The exit codes of `haa`. Scripts depend on the numbers, so they never change."""

from enum import IntEnum


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE_ERROR = 2
    NOT_PROTECTED = 3
    PARTLY_PROTECTED = 4
    NOT_TESTED = 5
    INCONCLUSIVE = 6
    SELF_GRADED = 7
    DEMO = 8
    INTERRUPTED = 130
