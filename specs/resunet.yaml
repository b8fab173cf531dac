name: resunet
description: Residual U-Net with pre-activation units
source: github.com/rishikksh20/ResUnet, a third-party version of Zhang, Liu and Wang 2018
inputs: {image: [224, 224, channels]}
params: {channels: 3, classes: 1, width: 64}
defaults:
  conv: {kernel: 3, padding: 1}
blocks:
  stem:
    layers:
      - {op: conv, filters: width, norm: batch_norm, activation: relu}
      - {name: main, op: conv, filters: width}
      - {name: shortcut, op: conv, from: x, filters: width}
      - {op: add, from: [main, shortcut]}
  unit:
    params: {filters: null, stride: 1}
    layers:
      - {op: batch_norm}
      - {op: relu}
      - {op: conv, filters: filters, stride: stride, norm: batch_norm, activation: relu}
      - {name: main, op: conv, filters: filters}
      - {name: shortcut, op: conv, from: x, filters: filters, stride: stride, norm: batch_norm}
      - {op: add, from: [main, shortcut]}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters * 2, kernel: 2, stride: 2}
      - {op: concat, from: [prev, skip]}
      - {op: unit, filters: filters}
layers:
  - {name: e1, op: stem}
  - {name: e2, op: unit, filters: width * 2, stride: 2}
  - {name: e3, op: unit, filters: width * 4, stride: 2}
  - {name: bridge, op: unit, filters: width * 8, stride: 2}
  - {name: d3, op: up, from: [prev, e3], filters: width * 4}
  - {name: d2, op: up, from: [prev, e2], filters: width * 2}
  - {name: d1, op: up, from: [prev, e1], filters: width}
  - {name: mask, op: conv, filters: classes, kernel: 1, padding: 0, activation: sigmoid,
     expect: [224, 224, 1]}
expect: {trainable: 13043009}
assumed:
  - the structure and the count are that code's, not the paper's
