name: every_helper
description: Needs each helper that generated code can hold
inputs: {image: [12, 13, 10, 2]}
defaults:
  conv: {filters: 8}
layers:
  - {name: a, op: conv, kernel: [7, 3, 3], stride: 2, padding: same, norm: batch_norm, activation: prelu}
  - {op: conv, kernel: 2, stride: [1, 1, 2], dilation: 2, padding: 1, init: bilinear, norm: instance_norm}
  - {op: pad, like: a, mode: replicate}
  - {name: p, op: max_pool, kernel: 3, stride: 2, padding: 1}
  - {op: max_unpool, indices: p}
  - {op: avg_pool, kernel: 2, ceil: true}
  - {op: upsample, factor: 2, mode: linear}
  - {op: concat, from: [prev, a], fit: crop}
  - {op: pixel_shuffle, factor: 2}
  - {op: dropout, rate: 0.1, spatial: true}
  - {op: pad, amount: 1, mode: reflect}
  - {op: crop, like: image}
  - {name: volume, op: add, from: [prev, image], repeat: 2}
  - {op: slice_channels, stop: 1}
  - {op: resize, size: 3}
  - {op: flatten}
  - {name: score, op: dense, units: 2, activation: softmax}
outputs: [volume, score]
