# The paper's sections 5.6 and 5.11. Name each checkpoint under `attackers` in the setup file.
title: A forger with another model
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: Clean on SD 1.4, method: none, attacker: sd14}
  - {name: CAAT on SD 1.4, method: caat, attacker: sd14}
  - {name: SimAC on SD 1.4, method: simac, attacker: sd14}
  - {name: HAA on SD 1.4, method: paper, attacker: sd14}
  - {name: standard on SD 1.4, method: standard, attacker: sd14}
  - {name: Clean on SD 1.5, method: none, attacker: sd15}
  - {name: CAAT on SD 1.5, method: caat, attacker: sd15}
  - {name: SimAC on SD 1.5, method: simac, attacker: sd15}
  - {name: HAA on SD 1.5, method: paper, attacker: sd15}
  - {name: standard on SD 1.5, method: standard, attacker: sd15}
  - {name: Clean on SDXL, method: none, attacker: sdxl, attack: lora}
  - {name: CAAT on SDXL, method: caat, attacker: sdxl, attack: lora}
  - {name: SimAC on SDXL, method: simac, attacker: sdxl, attack: lora}
  - {name: HAA on SDXL, method: paper, attacker: sdxl, attack: lora}
  - {name: standard on SDXL, method: standard, attacker: sdxl, attack: lora}
  - {name: Clean on SD 3, method: none, attacker: sd3, attack: lora, recipe: {learning_rate: 4.0e-4}}
  - {name: CAAT on SD 3, method: caat, attacker: sd3, attack: lora, recipe: {learning_rate: 4.0e-4}}
  - {name: SimAC on SD 3, method: simac, attacker: sd3, attack: lora, recipe: {learning_rate: 4.0e-4}}
  - {name: HAA on SD 3, method: paper, attacker: sd3, attack: lora, recipe: {learning_rate: 4.0e-4}}
  - {name: standard on SD 3, method: standard, attacker: sd3, attack: lora, recipe: {learning_rate: 4.0e-4}}
  - {name: Clean on FLUX, method: none, attacker: flux, attack: lora}
  - {name: CAAT on FLUX, method: caat, attacker: flux, attack: lora}
  - {name: SimAC on FLUX, method: simac, attacker: flux, attack: lora}
  - {name: HAA on FLUX, method: paper, attacker: flux, attack: lora}
  - {name: standard on FLUX, method: standard, attacker: flux, attack: lora}
