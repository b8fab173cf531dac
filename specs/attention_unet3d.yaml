name: attention_unet3d
description: 3D Attention U-Net, with two gates on each skip and deep supervision
source: Oktay et al. 2018; github.com/ozan-oktay/Attention-Gated-Networks
inputs: {image: [160, 160, 96, channels]}
params: {channels: 1, classes: 4, width: 16}
defaults:
  conv: {kernel: 1}
  resize: {mode: linear}
  upsample: {mode: linear}
blocks:
  convs:
    params: {filters: null}
    layers:
      - {op: conv, repeat: 2, filters: filters, kernel: 3, padding: same, norm: batch_norm,
         activation: relu}
  down:
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 2}
      - {op: convs, filters: filters}
  gate:
    description: Weighs a skip by what the coarser level makes of it.
    inputs: [x, signal]
    params: {filters: null}
    layers:
      - {name: theta, op: conv, filters: filters, kernel: 2, stride: 2, bias: false}
      - {name: phi, op: conv, from: signal, filters: filters}
      - {op: resize, like: theta}
      - {op: add, from: [theta, prev]}
      - {op: relu}
      - {name: psi, op: conv, filters: 1, activation: sigmoid}
      - {op: resize, like: x}
      - {op: multiply, from: [prev, x]}
      - {op: conv, filters: filters, norm: batch_norm}
  gates:
    inputs: [x, signal]
    params: {filters: null}
    layers:
      - {name: first, op: gate, from: [x, signal], filters: filters}
      - {name: second, op: gate, from: [x, signal], filters: filters}
      - {op: concat, from: [first, second]}
      - {op: conv, filters: filters, norm: batch_norm, activation: relu}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: upsample, factor: 2}
      - {op: concat, from: [skip, prev]}
      - {op: convs, filters: filters}
  side:
    description: One level's scores, at full size.
    params: {factor: null}
    layers:
      - {op: conv, filters: classes}
      - {op: upsample, factor: factor}
layers:
  - {name: e1, op: convs, filters: width}
  - {name: e2, op: down, filters: width * 2}
  - {name: e3, op: down, filters: width * 4}
  - {name: e4, op: down, filters: width * 8}
  - {name: centre, op: down, filters: width * 16}
  - {name: signal, op: conv, filters: width * 16, norm: batch_norm, activation: relu}
  - {name: g4, op: gates, from: [e4, signal], filters: width * 8}
  - {name: d4, op: up, from: [centre, g4], filters: width * 8}
  - {name: g3, op: gates, from: [e3, d4], filters: width * 4}
  - {name: d3, op: up, from: [d4, g3], filters: width * 4}
  - {name: g2, op: gates, from: [e2, d3], filters: width * 2}
  - {name: d2, op: up, from: [d3, g2], filters: width * 2}
  - {name: d1, op: up, from: [d2, e1], filters: width}
  - {name: s1, op: conv, filters: classes}
  - {name: s2, op: side, from: d2, factor: 2}
  - {name: s3, op: side, from: d3, factor: 4}
  - {name: s4, op: side, from: d4, factor: 8}
  - {op: concat, from: [s1, s2, s3, s4]}
  - {name: mask, op: conv, filters: classes, expect: [160, 160, 96, 4]}
expect: {trainable: 6473322}
assumed:
  - this is the authors' unet_CT_multi_att_dsv_3D, with the settings that it ships with
