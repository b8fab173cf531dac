name: nnunet3d
description: nnU-Net's plain 3D U-Net for anisotropic voxels, with deep supervision
source: Isensee et al. 2021; PlainConvUNet in dynamic-network-architectures 0.4.4
inputs: {image: [20, 256, 224, channels]}
params: {channels: 1, classes: 4, width: 32, widest: 320}
defaults:
  conv: {norm: instance_norm, activation: leaky_relu}
blocks:
  stage:
    params: {filters: null, kernel: 3, stride: 1}
    layers:
      - {op: conv, filters: filters, kernel: kernel, stride: stride, padding: kernel // 2}
      - {op: conv, filters: filters, kernel: kernel, padding: kernel // 2}
  up:
    inputs: [x, skip]
    params: {filters: null, kernel: 3, stride: 2}
    layers:
      - {op: conv_transpose, filters: filters, kernel: stride, stride: stride}
      - {op: concat, from: [prev, skip]}
      - {op: stage, filters: filters, kernel: kernel}
  head:
    layers:
      - {op: conv, filters: classes, kernel: 1, norm: none, activation: none}
layers:
  - {name: e0, op: stage, filters: width, kernel: 1x3x3}
  - {name: e1, op: stage, filters: width * 2, stride: 1x2x2}
  - {name: e2, op: stage, filters: width * 4, stride: 2}
  - {name: e3, op: stage, filters: width * 8, stride: 2}
  - {name: e4, op: stage, filters: "min(width * 16, widest)", stride: 1x2x2}
  - {name: e5, op: stage, filters: "min(width * 32, widest)", stride: 1x2x2}
  - {name: d4, op: up, from: [prev, e4], filters: "min(width * 16, widest)", stride: 1x2x2}
  - {name: d3, op: up, from: [prev, e3], filters: width * 8, stride: 1x2x2}
  - {name: d2, op: up, from: [prev, e2], filters: width * 4}
  - {name: d1, op: up, from: [prev, e1], filters: width * 2}
  - {name: d0, op: up, from: [prev, e0], filters: width, kernel: 1x3x3, stride: 1x2x2}
  - {name: mask, op: head, from: d0, expect: [20, 256, 224, 4]}
  - {name: mask1, op: head, from: d1, expect: [20, 128, 112, 4]}
  - {name: mask2, op: head, from: d2, expect: [10, 64, 56, 4]}
  - {name: mask3, op: head, from: d3, expect: [5, 32, 28, 4]}
  - {name: mask4, op: head, from: d4, expect: [5, 16, 14, 4]}
outputs: [mask, mask1, mask2, mask3, mask4]
expect: {trainable: 30377428}
train:
  outputs:
    mask1: {weight: 1/2}
    mask2: {weight: 1/4}
    mask3: {weight: 1/8}
    mask4: {weight: 1/16}
assumed:
  - nnU-Net plans a network for each data set; this plan is one example
