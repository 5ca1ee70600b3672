# As setup.yaml, with one seed.
seeds: [0]
recipes:
  dreambooth: {steps: 100, learning_rate: 2e-4, class_images: 0, batch: 4}
sampling: {samples: 8, guidance: 2, sampling_steps: 10}
attackers: {sdxl: forger-sdxl}
