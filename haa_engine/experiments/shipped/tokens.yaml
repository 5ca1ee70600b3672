# The paper's section 5.8.
title: A forger with another token
shared:
  settings: {budget_levels: 6.4}
rows:
  - {name: Clean with sks, method: none, recipe: {word: sks, prompt: a photo of sks person}, prompts: [a photo of sks person]}
  - {name: HAA with sks, method: paper, recipe: {word: sks, prompt: a photo of sks person}, prompts: [a photo of sks person]}
  - {name: standard with sks, method: standard, recipe: {word: sks, prompt: a photo of sks person}, prompts: [a photo of sks person]}
  - {name: Clean with t@t, method: none, recipe: {word: t@t, prompt: a photo of t@t person}, prompts: [a photo of t@t person]}
  - {name: HAA with t@t, method: paper, recipe: {word: t@t, prompt: a photo of t@t person}, prompts: [a photo of t@t person]}
  - {name: standard with t@t, method: standard, recipe: {word: t@t, prompt: a photo of t@t person}, prompts: [a photo of t@t person]}
  - {name: Clean with st@t, method: none, recipe: {word: st@t, prompt: a photo of st@t person}, prompts: [a photo of st@t person]}
  - {name: HAA with st@t, method: paper, recipe: {word: st@t, prompt: a photo of st@t person}, prompts: [a photo of st@t person]}
  - {name: standard with st@t, method: standard, recipe: {word: st@t, prompt: a photo of st@t person}, prompts: [a photo of st@t person]}
