# The paper's section 5.12, at its budget of 0.02.
title: Edits and purification
shared:
  settings: {budget_levels: 2.55}
rows:
  - {name: Clean, method: none}
  - {name: HAA, method: paper}
  - {name: standard, method: standard}
  - {name: Clean after jpeg, method: none, edits: [jpeg]}
  - {name: HAA after jpeg, method: paper, edits: [jpeg]}
  - {name: standard after jpeg, method: standard, edits: [jpeg]}
  - {name: Clean after blur, method: none, edits: [blur]}
  - {name: HAA after blur, method: paper, edits: [blur]}
  - {name: standard after blur, method: standard, edits: [blur]}
  - {name: Clean after crop, method: none, edits: [crop]}
  - {name: HAA after crop, method: paper, edits: [crop]}
  - {name: standard after crop, method: standard, edits: [crop]}
  - {name: Clean after noise, method: none, edits: [noise]}
  - {name: HAA after noise, method: paper, edits: [noise]}
  - {name: standard after noise, method: standard, edits: [noise]}
  - {name: Clean after edge-filter, method: none, edits: [edge-filter]}
  - {name: HAA after edge-filter, method: paper, edits: [edge-filter]}
  - {name: standard after edge-filter, method: standard, edits: [edge-filter]}
  - {name: Clean after diffpure, method: none, edits: [diffpure]}
  - {name: HAA after diffpure, method: paper, edits: [diffpure]}
  - {name: standard after diffpure, method: standard, edits: [diffpure]}
