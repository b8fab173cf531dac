name: cells
inputs: {image: [32, 32, channels]}
params: {channels: 1, classes: 1}
defaults:
  conv: {kernel: 3, padding: same, norm: batch_norm, activation: relu}
layers:
  - {name: top, op: conv, filters: 4}
  - {op: max_pool, kernel: 2}
  - {op: conv, filters: 4}
  - {op: upsample, factor: 2}
  - {name: joined, op: concat, from: [prev, top]}
  - {name: mask, op: conv, filters: classes, kernel: 1, norm: none, activation: sigmoid}
  - {name: copy, op: conv, from: joined, filters: channels, kernel: 1, norm: none, activation: tanh}
outputs: [mask, copy]
train: {normalise: dataset, outputs: {copy: {target: image, weight: 0.5}}}
