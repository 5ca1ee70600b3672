# The paper's sections 5.5 and 5.16.
title: The recogniser's response
extras: [grad-cam]
rows:
  - {name: Clean, method: none}
  - {name: Denoising loss only, method: denoising}
  - {name: GAA, method: gaa}
  - {name: LAA, method: laa}
  - {name: HAA, method: paper}
  - {name: Lower resolution, edits: ["resize:0.5"]}
