name: unet2015
description: The original U-Net, with valid convolutions and cropped skips
source: Ronneberger, Fischer and Brox 2015, arXiv 1505.04597
inputs: {image: [572, 572, channels]}
params: {channels: 1, classes: 2, width: 64}
defaults:
  conv: {kernel: 3, activation: relu}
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
      - {op: conv_transpose, filters: filters, kernel: 2, stride: 2, activation: relu}
      - {op: concat, from: [skip, prev], fit: crop}
      - {op: conv, repeat: 2, filters: filters}
layers:
  - {name: d0, op: conv, repeat: 2, filters: width, expect: [568, 568, 64]}
  - {name: d1, op: down, filters: width * 2, expect: [280, 280, 128]}
  - {name: d2, op: down, filters: width * 4, expect: [136, 136, 256]}
  - {name: d3, op: down, filters: width * 8, expect: [64, 64, 512]}
  - {name: d4, op: down, filters: width * 16, expect: [28, 28, 1024]}
  - {name: u3, op: up, from: [prev, d3], filters: width * 8, expect: [52, 52, 512]}
  - {name: u2, op: up, from: [prev, d2], filters: width * 4, expect: [100, 100, 256]}
  - {name: u1, op: up, from: [prev, d1], filters: width * 2, expect: [196, 196, 128]}
  - {name: u0, op: up, from: [prev, d0], filters: width, expect: [388, 388, 64]}
  - {name: mask, op: conv, filters: classes, kernel: 1, activation: none, expect: [388, 388, 2]}
expect: {trainable: 31030658, receptive_field: 204}
assumed:
  - up-convolutions are followed by ReLU, and there is no dropout, as in github.com/jakeret/tf_unet
