# The paper's section 5.10: 0.02, 0.05, 0.1 and 0.15 on a range of -1 to 1.
title: Budgets
axis: Levels
rows:
  - {name: Clean, x: 0}
  - {name: HAA, method: paper, x: 2.55, settings: {budget_levels: 2.55}}
  - {name: HAA, method: paper, x: 6.4, settings: {budget_levels: 6.4}}
  - {name: HAA, method: paper, x: 12.75, settings: {budget_levels: 12.75}}
  - {name: HAA, method: paper, x: 19.1, settings: {budget_levels: 19.1}}
  - {name: standard, method: standard, x: 2.55, settings: {budget_levels: 2.55}}
  - {name: standard, method: standard, x: 6.4, settings: {budget_levels: 6.4}}
  - {name: standard, method: standard, x: 12.75, settings: {budget_levels: 12.75}}
  - {name: standard, method: standard, x: 19.1, settings: {budget_levels: 19.1}}
