name: basic_unet3d
description: MONAI's BasicUNet, which pads its way back to odd sizes
source: MONAI 1.6.2, BasicUNet with its defaults
inputs: {image: [96, 96, 96, channels]}
params: {channels: 1, classes: 2, width: 32}
defaults:
  conv: {kernel: 3, padding: same, norm: instance_norm, activation: {op: leaky_relu, slope: 0.1}}
blocks:
  down:
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 2}
      - {op: conv, repeat: 2, filters: filters}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters, kernel: 2, stride: 2}
      - {op: pad, like: skip, mode: replicate}
      - {op: concat, from: [skip, prev]}
      - {op: conv, repeat: 2, filters: filters}
layers:
  - {name: e0, op: conv, repeat: 2, filters: width}
  - {name: e1, op: down, filters: width}
  - {name: e2, op: down, filters: width * 2}
  - {name: e3, op: down, filters: width * 4}
  - {name: e4, op: down, filters: width * 8}
  - {name: d3, op: up, from: [prev, e3], filters: width * 4}
  - {name: d2, op: up, from: [prev, e2], filters: width * 2}
  - {name: d1, op: up, from: [prev, e1], filters: width}
  - {name: d0, op: up, from: [prev, e0], filters: width}
  - {name: mask, op: conv, filters: classes, kernel: 1, norm: none, activation: none,
     expect: [96, 96, 96, 2]}
expect: {trainable: 5749410}
