title: Protection against budget
axis: Levels
extras: [dlib, gain, face-change]
shared: {method: standard}
rows:
  - &4 {name: SD, x: 4, settings: {budget_levels: 4}}
  - &8 {name: SD, x: 8}
  - &12 {name: SD, x: 12, settings: {budget_levels: 12}}
  - &16 {name: SD, x: 16, settings: {budget_levels: 16}}
  - &32 {name: SD, x: 32, settings: {budget_levels: 32}}
  - {<<: [&posted {name: "SD, posted", edits: &edits ["crop:0.95", "jpeg:75"]}, *4]}
  - {<<: [*posted, *8]}
  - {<<: [*posted, *12]}
  - {<<: [*posted, *16]}
  - {<<: [*posted, *32]}
  - {<<: [&sdxl {name: "SDXL, posted", edits: *edits, attacker: sdxl}, *8]}
  - {<<: [*sdxl, *12]}
  - {<<: [*sdxl, *16]}
  - {<<: [*sdxl, *32]}
