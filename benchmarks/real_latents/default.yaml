title: The default against forgers on real latents
extras: [dlib, gain, face-change]
shared: {method: standard}
rows:
  - {name: SD}
  - {name: "SD, posted", edits: ["crop:0.95", "jpeg:75"]}
  - {name: "SDXL, posted", edits: ["crop:0.95", "jpeg:75"], attacker: sdxl}
