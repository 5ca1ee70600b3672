title: How well each attack learns a clean face
rows:
  - {name: No training, attack: none}
  - {name: dreambooth, attack: dreambooth}
  - {name: lora, attack: lora}
  - {name: custom-diffusion, attack: custom-diffusion}
  - {name: svdiff, attack: svdiff}
  - {name: textual-inversion, attack: textual-inversion}
