name: wave_unet
description: Wave-U-Net, a 1D U-Net that separates a mixture into two sources
source: Stoller, Ewert and Dixon 2018; github.com/f90/Wave-U-Net, baseline settings
inputs: {mixture: [16384, channels]}
params: {channels: 1, width: 24}
defaults:
  conv: {padding: same, activation: {op: leaky_relu, slope: 0.2}}
blocks:
  down:
    description: Keeps every second sample, then convolves.
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 1, stride: 2}
      - {op: conv, filters: filters, kernel: 15}
  up:
    inputs: [x, skip]
    params: {filters: null}
    layers:
      - {op: upsample, factor: 2, mode: linear}
      - {op: concat, from: [skip, prev]}
      - {op: conv, filters: filters, kernel: 5}
layers:
  - {name: d1, op: conv, filters: width, kernel: 15}
  - {name: d2, op: down, filters: width * 2}
  - {name: d3, op: down, filters: width * 3}
  - {name: d4, op: down, filters: width * 4}
  - {name: d5, op: down, filters: width * 5}
  - {name: d6, op: down, filters: width * 6}
  - {name: d7, op: down, filters: width * 7}
  - {name: d8, op: down, filters: width * 8}
  - {name: d9, op: down, filters: width * 9}
  - {name: d10, op: down, filters: width * 10}
  - {name: d11, op: down, filters: width * 11}
  - {name: d12, op: down, filters: width * 12}
  - {name: bottom, op: down, filters: width * 13}
  - {name: u12, op: up, from: [prev, d12], filters: width * 12}
  - {name: u11, op: up, from: [prev, d11], filters: width * 11}
  - {name: u10, op: up, from: [prev, d10], filters: width * 10}
  - {name: u9, op: up, from: [prev, d9], filters: width * 9}
  - {name: u8, op: up, from: [prev, d8], filters: width * 8}
  - {name: u7, op: up, from: [prev, d7], filters: width * 7}
  - {name: u6, op: up, from: [prev, d6], filters: width * 6}
  - {name: u5, op: up, from: [prev, d5], filters: width * 5}
  - {name: u4, op: up, from: [prev, d4], filters: width * 4}
  - {name: u3, op: up, from: [prev, d3], filters: width * 3}
  - {name: u2, op: up, from: [prev, d2], filters: width * 2}
  - {name: u1, op: up, from: [prev, d1], filters: width}
  - {name: features, op: concat, from: [mixture, prev]}
  - {name: accompaniment, op: conv, from: features, filters: channels, kernel: 1, activation: tanh,
     expect: [16384, 1]}
  - {name: vocals, op: conv, from: features, filters: channels, kernel: 1, activation: tanh,
     expect: [16384, 1]}
outputs: [accompaniment, vocals]
expect: {trainable: 10263028}
assumed:
  - linear upsampling goes by the samples' centres
