# The paper's section 5.2, with further baselines.
title: Methods at an equal budget
baselines: [Clean, HAA]
shared:
  settings: {budget_levels: 6.4}
  prompts:
    - a photo of sks person
    - a dslr portrait of sks person
    - a close-up photo of sks person, high details
    - a photo of sks person looking at the mirror
rows:
  - {name: Not trained, attack: none}
  - {name: Clean, method: none}
  - {name: AdvDM, method: advdm}
  - {name: PhotoGuard, method: photoguard}
  - {name: ASPL, method: aspl}
  - {name: Mist, method: mist}
  - {name: CAAT, method: caat}
  - {name: SimAC, method: simac}
  - {name: ACE, method: ace}
  - {name: PID, method: pid}
  - {name: SDS, method: sds}
  - {name: HAA, method: paper}
  - {name: standard, method: standard}
