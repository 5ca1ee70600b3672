# The paper's section 5.13.
title: ImageReward against similarity and FID
extras: [correlation]
shared:
  settings: {budget_levels: 6.4}
  prompts:
    - a photo of sks person
    - a dslr portrait of sks person
    - a close-up photo of sks person, high details
    - a photo of sks person looking at the mirror
rows:
  - {name: Clean, method: none}
  - {name: ASPL, method: aspl}
  - {name: Mist, method: mist}
  - {name: CAAT, method: caat}
  - {name: SimAC, method: simac}
  - {name: HAA, method: paper}
