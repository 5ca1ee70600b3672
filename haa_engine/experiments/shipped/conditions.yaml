# The paper's section 5.15.
title: Occluded, rotated and blurred photos
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: Clean with occlusion, method: none, before: [occlusion]}
  - {name: HAA with occlusion, method: paper, before: [occlusion]}
  - {name: standard with occlusion, method: standard, before: [occlusion]}
  - {name: Clean with rotation, method: none, before: [rotation]}
  - {name: HAA with rotation, method: paper, before: [rotation]}
  - {name: standard with rotation, method: standard, before: [rotation]}
  - {name: Clean with motion-blur, method: none, before: [motion-blur]}
  - {name: HAA with motion-blur, method: paper, before: [motion-blur]}
  - {name: standard with motion-blur, method: standard, before: [motion-blur]}
