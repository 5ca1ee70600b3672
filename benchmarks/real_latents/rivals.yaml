title: The default beside the paper's method and the default of 0.4
extras: [dlib, gain, face-change]
rows:
  - &standard {name: standard, method: standard}
  # A sixth of its steps, each twice as long; its own 300 take over an hour a person on one core.
  - &paper {name: paper, method: paper, settings: {budget_levels: 8, steps: 48, step_fraction: 0.2, surrogate_learning_rate: 3e-5}}
  - &old
    name: "0.4"
    method: frozen
    settings:
      {budget_levels: 8, steps: 60, step_fraction: 0.2, momentum: 0.8, balance_terms: true, edit_chance: 0.8, masking: 0.8,
       max_timestep: 200, redetect_faces: false, denoising_weight: 0.2, face_reward_weight: 0.5, identity_weight: 1}
  - {<<: *standard, name: "standard, posted", edits: &posted ["crop:0.95", "jpeg:75"]}
  - {<<: *paper, name: "paper, posted", edits: *posted}
  - {<<: *old, name: "0.4, posted", edits: *posted}
  - {<<: *standard, name: "standard, SDXL, posted", edits: *posted, attacker: sdxl}
  - {<<: *paper, name: "paper, SDXL, posted", edits: *posted, attacker: sdxl}
  - {<<: *old, name: "0.4, SDXL, posted", edits: *posted, attacker: sdxl}
