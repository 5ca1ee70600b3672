# The paper's section 5.17.
title: Time and memory
extras: [cost]
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: AdvDM, method: advdm}
  - {name: PhotoGuard, method: photoguard}
  - {name: ASPL, method: aspl}
  - {name: Mist, method: mist}
  - {name: CAAT, method: caat}
  - {name: SimAC, method: simac}
  - {name: HAA, method: paper}
  - {name: standard, method: standard}
