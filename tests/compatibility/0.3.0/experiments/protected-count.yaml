# The paper's section 5.9.
title: The number of protected photos among four
axis: Protected photos
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: Clean, x: 0}
  - {name: HAA, method: paper, x: 1, edits: ["mix:3"]}
  - {name: HAA, method: paper, x: 2, edits: ["mix:2"]}
  - {name: HAA, method: paper, x: 3, edits: ["mix:1"]}
  - {name: HAA, method: paper, x: 4}
  - {name: standard, method: standard, x: 1, edits: ["mix:3"]}
  - {name: standard, method: standard, x: 2, edits: ["mix:2"]}
  - {name: standard, method: standard, x: 3, edits: ["mix:1"]}
  - {name: standard, method: standard, x: 4}
