# Uses every key of an experiment file, and each way to write a value that release 0.5.0 accepted.
title: 2026
axis: Levels
extras: [cost, outside-face, correlation, grad-cam, dlib, gain, face-change, swap]
shared:
  method: standard
  attack: lora
  settings: {budget_levels: 6, momentum: 0.5}
  recipe: {steps: 7, rank: 8}
rows:
  - {}
  - {name: Clean, method: none, x: 0}
  - {name: Untrained, method: none, attack: none, x: null}
  - &base {name: 0.4, x: 1e-1, settings: {budget_levels: 12, identity_weight: 5e-1, identity_every: 2}}
  - {<<: *base, name: merged, before: [occlusion, "rotation:10"], edits: ["crop:0.95", "jpeg:75"], attacker: sdxl}
  - {name: default edits, attack: realistic, recipe: {learning_rate: 4e-4, rank: null}}
  - {name: no edits, attack: realistic, edits: [none]}
  - {name: empty edits, attack: realistic, edits: []}
  - {name: one prompt, prompts: a portrait of sks person, attacker: unnamed}
  - {name: other word, recipe: {word: t@t, prompt: a photo of t@t person}, prompts: [t@t person, a t@t]}
  - name: terms
    method: paper
    terms: [denoising, {term: latent, weight: 2e-1, every: 2, encoders: [sd, sdxl]}]
  - {name: control, method: paper, settings: {random_reward: true, steps: null}}
