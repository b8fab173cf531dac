name: pix2pix
description: The U-Net generator of pix2pix
source: Isola et al. 2017; UnetGenerator in github.com/taesungp/contrastive-unpaired-translation
inputs: {image: [256, 256, channels]}
params: {channels: 3, out_channels: 3, width: 64}
defaults:
  conv: {kernel: 4, stride: 2, padding: 1, bias: false}
  conv_transpose: {kernel: 4, stride: 2, padding: 1, bias: false}
blocks:
  down:
    params: {filters: null, norm: batch_norm}
    layers:
      - {op: leaky_relu, slope: 0.2}
      - {op: conv, filters: filters, norm: norm}
  up:
    inputs: [x, skip]
    params: {filters: null, drop: 0}
    layers:
      - {op: relu}
      - {op: conv_transpose, filters: filters, norm: batch_norm}
      - {op: dropout, rate: drop}
      - {op: concat, from: [skip, prev]}
layers:
  - {name: e1, op: conv, filters: width}
  - {name: e2, op: down, filters: width * 2}
  - {name: e3, op: down, filters: width * 4}
  - {name: e4, op: down, filters: width * 8}
  - {name: e5, op: down, filters: width * 8}
  - {name: e6, op: down, filters: width * 8}
  - {name: e7, op: down, filters: width * 8}
  - {name: e8, op: down, filters: width * 8, norm: none, expect: [1, 1, 512]}
  - {name: d7, op: up, from: [prev, e7], filters: width * 8}
  - {name: d6, op: up, from: [prev, e6], filters: width * 8, drop: 0.5}
  - {name: d5, op: up, from: [prev, e5], filters: width * 8, drop: 0.5}
  - {name: d4, op: up, from: [prev, e4], filters: width * 8, drop: 0.5}
  - {name: d3, op: up, from: [prev, e3], filters: width * 4}
  - {name: d2, op: up, from: [prev, e2], filters: width * 2}
  - {name: d1, op: up, from: [prev, e1], filters: width}
  - {op: relu}
  - {name: picture, op: conv_transpose, filters: out_channels, bias: true, activation: tanh,
     expect: [256, 256, 3]}
expect: {trainable: 54413955}
train:
  outputs:
    picture: {target: image, loss: l1}
assumed:
  - dropout and the order of the skips follow the PyTorch code; the Torch7 original differs in both
