name: unet3plus
description: UNet 3+, in which each decoder level reads all five scales
source: Huang et al. 2020; github.com/ZJUGiveLab/UNet-Version
inputs: {image: [320, 320, channels]}
params: {channels: 3, classes: 1, width: 64}
defaults:
  conv: {filters: width, kernel: 3, padding: same, norm: batch_norm, activation: relu}
blocks:
  down:
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 2}
      - {op: conv, repeat: 2, filters: filters}
  finer:
    description: A branch from a finer level.
    params: {by: null}
    layers:
      - {op: max_pool, kernel: by, ceil: true}
      - {op: conv}
  coarser:
    description: A branch from a coarser level.
    params: {by: null}
    layers:
      - {op: upsample, factor: by, mode: linear}
      - {op: conv}
  fuse:
    inputs: [a, b, c, d, e]
    layers:
      - {op: concat, from: [a, b, c, d, e]}
      - {op: conv, filters: width * 5}
layers:
  - {name: e1, op: conv, repeat: 2}
  - {name: e2, op: down, filters: width * 2}
  - {name: e3, op: down, filters: width * 4}
  - {name: e4, op: down, filters: width * 8}
  - {name: e5, op: down, filters: width * 16}

  - {name: a4, op: finer, from: e1, by: 8}
  - {name: b4, op: finer, from: e2, by: 4}
  - {name: c4, op: finer, from: e3, by: 2}
  - {name: f4, op: conv, from: e4}
  - {name: g4, op: coarser, from: e5, by: 2}
  - {name: d4, op: fuse, from: [a4, b4, c4, f4, g4]}

  - {name: a3, op: finer, from: e1, by: 4}
  - {name: b3, op: finer, from: e2, by: 2}
  - {name: c3, op: conv, from: e3}
  - {name: f3, op: coarser, from: d4, by: 2}
  - {name: g3, op: coarser, from: e5, by: 4}
  - {name: d3, op: fuse, from: [a3, b3, c3, f3, g3]}

  - {name: a2, op: finer, from: e1, by: 2}
  - {name: b2, op: conv, from: e2}
  - {name: c2, op: coarser, from: d3, by: 2}
  - {name: f2, op: coarser, from: d4, by: 4}
  - {name: g2, op: coarser, from: e5, by: 8}
  - {name: d2, op: fuse, from: [a2, b2, c2, f2, g2]}

  - {name: a1, op: conv, from: e1}
  - {name: b1, op: coarser, from: d2, by: 2}
  - {name: c1, op: coarser, from: d3, by: 4}
  - {name: f1, op: coarser, from: d4, by: 8}
  - {name: g1, op: coarser, from: e5, by: 16}
  - {name: d1, op: fuse, from: [a1, b1, c1, f1, g1]}

  - {name: mask, op: conv, filters: classes, norm: none, activation: sigmoid, expect: [320, 320, 1]}
expect: {trainable: 26971777}
assumed:
  - this is the variant without deep supervision or the classification branch
