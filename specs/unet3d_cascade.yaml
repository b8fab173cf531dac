name: unet3d_cascade
description: The 3D U-Net of a two-stage cascade for abdominal organs
source: Roth et al., github.com/holgerroth/3Dunet_abdomen_cascade
inputs: {image: [132, 132, 116, channels]}
params: {channels: 1, classes: 8, width: 32}
defaults:
  conv: {kernel: 3, bias: false, norm: batch_norm, activation: relu}
  conv_transpose: {kernel: 2, stride: 2, bias: false, norm: batch_norm, activation: relu}
blocks:
  down:
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 2}
      - {op: conv, filters: filters}
      - {op: conv, filters: filters * 2}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters * 2}
      - {op: concat, from: [prev, skip], fit: crop}
      - {op: conv, repeat: 2, filters: filters}
layers:
  - {name: stem, op: conv, filters: width, bias: true}
  - {name: d0, op: conv, filters: width * 2}
  - {name: d1, op: down, filters: width * 2}
  - {name: d2, op: down, filters: width * 4}
  - {name: d3, op: down, filters: width * 8}
  - {name: u2, op: up, from: [prev, d2], filters: width * 8}
  - {name: u1, op: up, from: [prev, d1], filters: width * 4}
  - {name: u0, op: up, from: [prev, d0], filters: width * 2}
  - {name: mask, op: conv, filters: classes, kernel: 1, bias: true, norm: none, activation: none,
     expect: [44, 44, 28, 8]}
expect: {trainable: 19072712, receptive_field: 100}
assumed:
  - skips are cropped at their centre; the authors' Caffe file joins unequal sizes with no crop
  - the axes are x, y, z; that file orders them z, y, x
