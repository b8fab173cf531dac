name: patchgan
description: The 70×70 PatchGAN discriminator of pix2pix
source: Isola et al. 2017; NLayerDiscriminator in github.com/taesungp/contrastive-unpaired-translation
inputs: {pair: [256, 256, channels]}
params: {channels: 6, width: 64}
defaults:
  conv: {kernel: 4, padding: 1, activation: {op: leaky_relu, slope: 0.2}}
layers:
  - {name: c1, op: conv, filters: width, stride: 2}
  - {name: c2, op: conv, filters: width * 2, stride: 2, bias: false, norm: batch_norm}
  - {name: c3, op: conv, filters: width * 4, stride: 2, bias: false, norm: batch_norm}
  - {name: c4, op: conv, filters: width * 8, bias: false, norm: batch_norm}
  - {name: score, op: conv, filters: 1, activation: none, expect: [30, 30, 1]}
expect: {trainable: 2768705, receptive_field: 70}
