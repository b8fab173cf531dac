name: segnet
description: SegNet, whose decoder unpools with the encoder's indices
source: Badrinarayanan, Kendall and Cipolla 2017; github.com/alexgkendall/SegNet-Tutorial
inputs: {image: [360, 480, channels]}
params: {channels: 3, classes: 11, width: 64}
defaults:
  conv: {kernel: 3, padding: same, norm: batch_norm, activation: relu}
  max_pool: {kernel: 2, ceil: true}
layers:
  - {op: conv, repeat: 2, filters: width}
  - {name: p1, op: max_pool}
  - {op: conv, repeat: 2, filters: width * 2}
  - {name: p2, op: max_pool}
  - {op: conv, repeat: 3, filters: width * 4}
  - {name: p3, op: max_pool, expect: [45, 60, 256]}
  - {op: conv, repeat: 3, filters: width * 8}
  - {name: p4, op: max_pool, expect: [23, 30, 512]}
  - {op: conv, repeat: 3, filters: width * 8}
  - {name: p5, op: max_pool}
  - {name: u5, op: max_unpool, indices: p5}
  - {op: conv, repeat: 3, filters: width * 8}
  - {name: u4, op: max_unpool, indices: p4}
  - {op: conv, repeat: 2, filters: width * 8}
  - {op: conv, filters: width * 4}
  - {name: u3, op: max_unpool, indices: p3}
  - {op: conv, repeat: 2, filters: width * 4}
  - {op: conv, filters: width * 2}
  - {name: u2, op: max_unpool, indices: p2}
  - {op: conv, filters: width * 2}
  - {op: conv, filters: width}
  - {name: u1, op: max_unpool, indices: p1}
  - {op: conv, filters: width}
  - {name: mask, op: conv, filters: classes, norm: none, activation: softmax, expect: [360, 480, 11]}
expect: {trainable: 29449355}
assumed:
  - batch norm keeps running statistics; the authors' layer has only a scale and a shift
