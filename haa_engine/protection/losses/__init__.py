"""The loss terms. `haa --help` imports them, so base, registry and the term modules import torch only in functions."""
