name: resnet18
description: ResNet-18
source: He et al. 2016; torchvision 0.28
inputs: {image: [224, 224, channels]}
params: {channels: 3, classes: 1000, width: 64}
defaults:
  conv: {kernel: 3, padding: 1, bias: false, norm: batch_norm}
blocks:
  basic:
    params: {filters: null}
    layers:
      - {op: conv, filters: filters, activation: relu}
      - {op: conv, filters: filters}
      - {op: add, from: [prev, x]}
      - {op: relu}
  stage:
    description: A block that halves the size, then a plain one.
    params: {filters: null}
    layers:
      - {op: conv, filters: filters, stride: 2, activation: relu}
      - {name: main, op: conv, filters: filters}
      - {name: shortcut, op: conv, from: x, filters: filters, kernel: 1, stride: 2, padding: 0}
      - {op: add, from: [main, shortcut]}
      - {op: relu}
      - {op: basic, filters: filters}
layers:
  - {name: stem, op: conv, filters: width, kernel: 7, stride: 2, padding: 3, activation: relu}
  - {name: pool, op: max_pool, kernel: 3, stride: 2, padding: 1}
  - {name: layer1, op: basic, repeat: 2, filters: width, expect: [56, 56, 64]}
  - {name: layer2, op: stage, filters: width * 2, expect: [28, 28, 128]}
  - {name: layer3, op: stage, filters: width * 4, expect: [14, 14, 256]}
  - {name: layer4, op: stage, filters: width * 8, expect: {output: [7, 7, 512], receptive_field: 435}}
  - {op: global_avg_pool}
  - {name: logits, op: dense, units: classes, expect: [1000]}
expect: {trainable: 11689512}
