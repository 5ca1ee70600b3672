"""The prompts that protection and the fine-tuning attack share."""

import re

INSTANCE_PROMPT = "a photo of sks person"
FACE_PROMPT = "A face."


def split_at_word(prompt: str, word: str) -> list[str]:
    """Split `prompt` at every case-insensitive, whole-word occurrence of `word`."""
    return re.split(rf"(?<!\w){re.escape(word)}(?!\w)", prompt, flags=re.IGNORECASE)
