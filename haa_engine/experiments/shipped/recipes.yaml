# The paper's section 5.7.
title: Five ways to fine-tune
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: Clean by dreambooth, method: none, attack: dreambooth}
  - {name: HAA by dreambooth, method: paper, attack: dreambooth}
  - {name: standard by dreambooth, method: standard, attack: dreambooth}
  - {name: Clean by lora, method: none, attack: lora}
  - {name: HAA by lora, method: paper, attack: lora}
  - {name: standard by lora, method: standard, attack: lora}
  - {name: Clean by textual-inversion, method: none, attack: textual-inversion}
  - {name: HAA by textual-inversion, method: paper, attack: textual-inversion}
  - {name: standard by textual-inversion, method: standard, attack: textual-inversion}
  - {name: Clean by custom-diffusion, method: none, attack: custom-diffusion}
  - {name: HAA by custom-diffusion, method: paper, attack: custom-diffusion}
  - {name: standard by custom-diffusion, method: standard, attack: custom-diffusion}
  - {name: Clean by svdiff, method: none, attack: svdiff}
  - {name: HAA by svdiff, method: paper, attack: svdiff}
  - {name: standard by svdiff, method: standard, attack: svdiff}
