name: vnet
description: V-Net, with residual stages and strided convolutions in place of pools
source: Milletari, Navab and Ahmadi 2016; github.com/faustomilletari/VNet
inputs: {image: [128, 128, 64, channels]}
params: {channels: 1, classes: 2, width: 16}
defaults:
  conv: {kernel: 5, padding: same}
blocks:
  short:
    description: A residual stage of one convolution.
    params: {filters: null}
    layers:
      - {op: conv, filters: filters}
      - {op: add, from: [prev, x]}
      - {op: prelu}
  long:
    description: A residual stage of two or more convolutions.
    params: {filters: null, convs: null}
    layers:
      - {op: conv, repeat: convs - 1, filters: filters, activation: prelu}
      - {op: conv, filters: filters}
      - {op: add, from: [prev, x]}
      - {op: prelu}
  down:
    params: {filters: null}
    layers:
      - {op: conv, filters: filters, kernel: 2, stride: 2, padding: valid, activation: prelu}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters, kernel: 2, stride: 2, activation: prelu}
      - {op: concat, from: [prev, skip]}
layers:
  - {name: e0, op: short, filters: width}
  - {op: down, filters: width * 2}
  - {name: e1, op: short, filters: width * 2}
  - {op: down, filters: width * 4}
  - {name: e2, op: long, filters: width * 4, convs: 2}
  - {op: down, filters: width * 8}
  - {name: e3, op: long, filters: width * 8, convs: 3}
  - {op: down, filters: width * 16}
  - {name: e4, op: long, filters: width * 16, convs: 3}
  - {op: up, from: [prev, e3], filters: width * 8}
  - {name: d3, op: long, filters: width * 16, convs: 3}
  - {op: up, from: [prev, e2], filters: width * 4}
  - {name: d2, op: long, filters: width * 8, convs: 2}
  - {op: up, from: [prev, e1], filters: width * 2}
  - {name: d1, op: short, filters: width * 4}
  - {op: up, from: [prev, e0], filters: width}
  - {name: d0, op: short, filters: width * 2}
  - {op: conv, filters: classes, activation: prelu}
  - {name: mask, op: conv, filters: classes, kernel: 1, expect: [128, 128, 64, 2]}
expect: {trainable: 61982682, receptive_field: 492}
assumed:
  - the first stage adds its one input channel to every filter, so `channels` must be 1 or `width`
