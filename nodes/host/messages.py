"""Rendering the engine's messages for the nodes, where an option is a widget and not a command-line flag."""

import re

WIDGETS_BY_FLAG = {
    "--budget": "budget_levels",
    "--checkpoint": "checkpoint",
    "--copy-untouched": "copy_untouched",
    "--except": "except_people",
    "--for": "for_site",
    "--format": "file_format",
    "--keep-rights": "keep_rights",
    "--keep-weak": "keep_weak",
    "--micro-batch": "micro_batch",
    "--only": "only_people",
    "--preset": "preset",
    "--preview": "preview",
    "--remove-outdated": "remove_outdated",
    "--steps": "steps",
}
# A whole word only, so that a file name such as "a--only.jpg" or "--only.jpg" is unchanged.
FLAG_PATTERN = re.compile(r"(?<![\w/\\-])--[a-z]+(?:-[a-z]+)*(?![\w/\\-]|\.\w)")


def replace_flags(text: str) -> str:
    """Return `text` with each command-line flag that has a widget replaced by the widget's name."""
    return FLAG_PATTERN.sub(lambda match: WIDGETS_BY_FLAG.get(match[0], match[0]), text)
