# The paper's section 5.5. It needs --clip.
title: Similarity outside the face
extras: [outside-face]
rows:
  - {name: Clean, method: none}
  - {name: Denoising loss only, method: denoising}
  - {name: GAA, method: gaa}
  - {name: LAA, method: laa}
  - {name: HAA, method: paper}
