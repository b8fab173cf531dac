name: unetpp
description: UNet++, with nested and dense skips
source: Zhou et al. 2018; github.com/MrGiovanni/UNetPlusPlus
inputs: {image: [96, 96, channels]}
params: {channels: 1, classes: 1, width: 32, drop: 0.5}
blocks:
  unit:
    params: {filters: null}
    layers:
      - {op: conv, filters: filters, kernel: 3, padding: same, activation: relu}
      - {op: dropout, rate: drop}
  down:
    params: {filters: null}
    layers:
      - {op: max_pool, kernel: 2}
      - {op: unit, repeat: 2, filters: filters}
  up:
    inputs: [x, skips]
    params: {filters: null}
    layers:
      - {op: conv_transpose, filters: filters, kernel: 2, stride: 2}
      - {op: concat, from: [prev, skips]}
      - {op: unit, repeat: 2, filters: filters}
layers:
  - {name: x00, op: unit, repeat: 2, filters: width}
  - {name: x10, op: down, filters: width * 2}
  - {name: x20, op: down, filters: width * 4}
  - {name: x30, op: down, filters: width * 8}
  - {name: x40, op: down, filters: width * 16}
  - {name: x31, op: up, from: [x40, x30], filters: width * 8}
  - {name: x21, op: up, from: [x30, x20], filters: width * 4}
  - {op: concat, from: [x20, x21]}
  - {name: x22, op: up, from: [x31, prev], filters: width * 4}
  - {name: x11, op: up, from: [x20, x10], filters: width * 2}
  - {op: concat, from: [x10, x11]}
  - {name: x12, op: up, from: [x21, prev], filters: width * 2}
  - {op: concat, from: [x10, x11, x12]}
  - {name: x13, op: up, from: [x22, prev], filters: width * 2}
  - {name: x01, op: up, from: [x10, x00], filters: width}
  - {op: concat, from: [x00, x01]}
  - {name: x02, op: up, from: [x11, prev], filters: width}
  - {op: concat, from: [x00, x01, x02]}
  - {name: x03, op: up, from: [x12, prev], filters: width}
  - {op: concat, from: [x00, x01, x02, x03]}
  - {name: x04, op: up, from: [x13, prev], filters: width}
  - {name: mask, op: conv, filters: classes, kernel: 1, activation: sigmoid, expect: [96, 96, 1]}
expect: {trainable: 9041601}
assumed:
  - deep supervision is off
