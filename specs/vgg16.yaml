name: vgg16
description: VGG-16, configuration D
source: Simonyan and Zisserman 2015; torchvision 0.28
inputs: {image: [224, 224, channels]}
params: {channels: 3, classes: 1000, width: 64, hidden: 4096}
blocks:
  stage:
    params: {filters: null, convs: null}
    layers:
      - {op: conv, repeat: convs, filters: filters, kernel: 3, padding: same, activation: relu}
      - {op: max_pool, kernel: 2}
  hidden_layer:
    layers:
      - {op: dense, units: hidden, activation: relu}
      - {op: dropout, rate: 0.5}
layers:
  - {name: stage1, op: stage, filters: width, convs: 2}
  - {name: stage2, op: stage, filters: width * 2, convs: 2}
  - {name: stage3, op: stage, filters: width * 4, convs: 3}
  - {name: stage4, op: stage, filters: width * 8, convs: 3}
  - {name: stage5, op: stage, filters: width * 8, convs: 3,
     expect: {output: [7, 7, 512], receptive_field: 212}}
  - {op: flatten}
  - {name: fc, op: hidden_layer, repeat: 2}
  - {name: logits, op: dense, units: classes, expect: [1000]}
expect: {trainable: 138357544}
assumed:
  - torchvision's adaptive 7×7 pool is left out; it does nothing at 224×224
