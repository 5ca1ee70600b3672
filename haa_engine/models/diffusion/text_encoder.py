"""Encodes prompts as the conditioning of a denoiser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ...runtime.device import Runtime
from ..prompts import split_at_word
from .functional import call_with_weights

# The token embeddings, `[batch, token, width]`; for SDXL, SD 3 and FLUX also the pooled ones, `[batch, width]`.
TextConditioning = tuple[Tensor, ...]


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """The CLIP text encoder of Stable Diffusion 1.x or 2.x.

    Attributes:
        network: The transformers module, which is never modified.
        tokenizer: Its tokenizer.
        pad_token_id: The token that pads a prompt to the context length.
        weights: Fine-tuned parameters by name, which override those of `network`.
        placeholder_word: A word that maps to the rows that `weights` appends to the token embedding table.
    """

    network: Any
    tokenizer: Any
    pad_token_id: int
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    placeholder_word: str | None = None

    def copy_to_device(self, runtime: Runtime) -> "TextEncoder":
        """Return a frozen copy on the runtime's device, in its precision."""
        return replace(self, network=runtime.copy_to_device(self.network))

    def tokenize(self, text: str) -> list[int]:
        """Return the token ids of `text`, without special tokens or padding."""
        if self.placeholder_word is None:
            return self._run_tokenizer(text)
        first_id = self.network.config.vocab_size
        placeholder_ids = list(range(first_id, first_id + len(self._run_tokenizer(self.placeholder_word))))
        first_segment, *other_segments = split_at_word(text, self.placeholder_word)
        token_ids = self._run_tokenizer(first_segment)
        for segment in other_segments:
            token_ids += placeholder_ids + self._run_tokenizer(segment)
        return token_ids

    def encode_prompt(self, prompt: str) -> TextConditioning:
        """Return the conditioning for a batch of one. A prompt beyond the context length is truncated."""
        context_length = self.network.config.max_position_embeddings
        prompt_ids = self.tokenize(prompt)[: context_length - 2]
        token_ids = [self.tokenizer.bos_token_id, *prompt_ids, self.tokenizer.eos_token_id]
        token_ids += [self.pad_token_id] * (context_length - len(token_ids))
        device = next(self.network.parameters()).device
        return (call_with_weights(self.network, self.weights, torch.tensor([token_ids], device=device)),)

    def _run_tokenizer(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False).input_ids)


@dataclass(frozen=True, eq=False)
class PipelineTextEncoder(TextEncoder):
    """The text encoders of SDXL, SD 3 or FLUX, run by a diffusers pipeline. No attack trains them, so they stay in RAM.

    Attributes:
        encode_on_cpu: Maps a prompt to its conditioning.
        cast: Moves a tensor to the denoiser's device and precision.
    """

    encode_on_cpu: Callable[[str], TextConditioning] = field(kw_only=True)
    cast: Callable[[Tensor], Tensor] = field(default=torch.detach, kw_only=True)

    def copy_to_device(self, runtime: Runtime) -> TextEncoder:
        return replace(self, cast=runtime.cast)

    def encode_prompt(self, prompt: str) -> TextConditioning:
        return tuple(self.cast(tensor) for tensor in self.encode_on_cpu(prompt))
