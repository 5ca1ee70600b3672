# Uses every key of a setup file.
seeds: [3, 1, 3]
settings: {budget_levels: 10, surrogate_learning_rate: 3e-5}
recipes:
  lora: {steps: 200, learning_rate: 3e-3}
  dreambooth: {class_images: 0}
sampling: {samples: 16, guidance: 2, sampling_steps: 20, prompts: [a photo of sks person, sks person]}
attackers: {sdxl: forger-sdxl, 15: sd-v1-5.ckpt}
