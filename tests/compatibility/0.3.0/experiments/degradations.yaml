# The paper's section 5.16. The strengths are ours: the paper matched them by LPIPS, and does not list them.
title: Generic degradations
rows:
  - {name: Clean, method: none}
  - {name: Defocus, edits: ["defocus:5"]}
  - {name: Gaussian blur, edits: ["blur:3"]}
  - {name: Lower resolution, edits: ["resize:0.5"]}
  - {name: Gaussian noise, edits: ["noise:0.1"]}
  - {name: Salt and pepper, edits: ["salt-pepper:0.05"]}
  - {name: HAA, method: paper}
