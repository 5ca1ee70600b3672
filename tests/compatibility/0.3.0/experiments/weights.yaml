# The paper's section 5.3.
title: Loss weights
axis: Weight
shared:
  method: paper
rows:
  - {name: Global, x: 0.05, settings: {image_reward_weight: 0.05}}
  - {name: Global, x: 0.1, settings: {image_reward_weight: 0.1}}
  - {name: Global, x: 0.2, settings: {image_reward_weight: 0.2}}
  - {name: Global, x: 0.4, settings: {image_reward_weight: 0.4}}
  - {name: Global, x: 0.8, settings: {image_reward_weight: 0.8}}
  - {name: Local, x: 0.05, settings: {face_reward_weight: 0.05}}
  - {name: Local, x: 0.1, settings: {face_reward_weight: 0.1}}
  - {name: Local, x: 0.2, settings: {face_reward_weight: 0.2}}
  - {name: Local, x: 0.4, settings: {face_reward_weight: 0.4}}
  - {name: Local, x: 0.8, settings: {face_reward_weight: 0.8}}
