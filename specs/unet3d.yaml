name: unet3d
description: 3D U-Net with valid convolutions and cropped skips
source: Çiçek et al. 2016, arXiv 1606.06650
inputs: {image: [132, 132, 116, channels]}
params: {channels: 3, classes: 3, width: 32}
defaults:
  conv: {kernel: 3, padding: valid, norm: batch_norm, activation: relu}
  max_pool: {kernel: 2}
blocks:
  analysis:
    description: Two convolutions, of which the second doubles the channels.
    params: {filters: null}
    layers:
      - {op: conv, filters: filters}
      - {op: conv, filters: filters * 2}
  synthesis:
    description: Doubles the size, joins the cropped skip and convolves twice.
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters * 2, kernel: 2, stride: 2, bias: false}
      - {op: concat, from: [prev, skip], fit: crop}
      - {op: conv, repeat: 2, filters: filters}
layers:
  - {name: a1, op: analysis, filters: width}
  - {name: p1, op: max_pool}
  - {name: a2, op: analysis, filters: width * 2}
  - {name: p2, op: max_pool}
  - {name: a3, op: analysis, filters: width * 4}
  - {name: p3, op: max_pool}
  - {name: a4, op: analysis, filters: width * 8}
  - {name: s3, op: synthesis, from: [prev, a3], filters: width * 8}
  - {name: s2, op: synthesis, from: [prev, a2], filters: width * 4}
  - {name: s1, op: synthesis, from: [prev, a1], filters: width * 2}
  - {name: mask, op: conv, filters: classes, kernel: 1, norm: none, activation: none,
     expect: [44, 44, 28, 3]}
expect: {without_norm: 19069955}
assumed:
  - up-convolutions keep their channels and have no bias, which gives the paper's count
  - the paper's count leaves batch norm out
  - the output is logits; the paper applies the softmax in its loss
