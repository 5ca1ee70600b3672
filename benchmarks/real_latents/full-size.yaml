title: Full-size photos, posted, and cropped by the forger
extras: [dlib, gain, face-change, swap]
shared: {method: standard, edits: [post, reframe]}
rows:
  - {name: SD}
