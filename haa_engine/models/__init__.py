"""Pretrained models.

`config` says which models a job uses, `resolver` finds their files, `catalog` downloads them, and `loading` reads
them into the networks of `diffusion`, `face`, `reward` and `dino`. The first three do not import torch.
"""
