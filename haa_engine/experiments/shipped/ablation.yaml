# The paper's sections 5.4, 5.5 and 5.16.
title: The terms of HAA, and controls
rows:
  - {name: Clean, method: none}
  - {name: Random noise, method: noise}
  - {name: Denoising loss only, method: denoising}
  - {name: Random reward, method: random-reward}
  - {name: GAA, method: gaa}
  - {name: LAA, method: laa}
  - {name: HAA, method: paper}
  - {name: LAA with 60% of detections, method: laa, settings: {face_availability: 0.6}}
  - {name: HAA with 60% of detections, method: partial-detection}
