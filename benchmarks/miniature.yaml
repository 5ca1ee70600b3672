# Suits `haa benchmark` to the miniature, which needs larger budgets and learning rates than Stable Diffusion.
seeds: [0]
settings: {budget_levels: 19.1, surrogate_learning_rate: 3e-5}
recipes:
  dreambooth: {steps: 200, learning_rate: 1e-4, class_images: 0}
  realistic: {steps: 400, learning_rate: 1e-3}
  lora: {steps: 200, learning_rate: 3e-3}
  custom-diffusion: {steps: 200, learning_rate: 3e-3, class_images: 0}
  svdiff: {steps: 200, learning_rate: 1e-2}
  textual-inversion: {steps: 300, learning_rate: 0.2}
sampling: {samples: 16, guidance: 1.5, sampling_steps: 20}
