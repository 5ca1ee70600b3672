"""Fine-tuning a diffusion model on one person, shared by the protection's surrogate and the evaluation's attacks."""
