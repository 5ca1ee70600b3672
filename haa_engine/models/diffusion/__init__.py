"""The networks of a latent diffusion model, and its noise schedule."""
