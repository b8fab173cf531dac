name: dual_decoder
description: One encoder and two decoders, D and D_aux, with no skips
source: Table 2, "Neural networks' architectures", of a journal article that was not identified
inputs: {image: [299, 299, channels]}
params: {channels: 1, classes: 1, width: 16}
defaults:
  conv: {kernel: 3, padding: same, norm: batch_norm, activation: relu}
  conv_transpose: {kernel: 3, stride: 2, norm: batch_norm, activation: relu}
  max_pool: {kernel: 2, stride: 2}
blocks:
  encoder:
    layers:
      - {op: conv, repeat: 3, filters: width}
      - {op: max_pool}
      - {op: conv, repeat: 3, filters: width * 2}
      - {op: max_pool}
      - {op: conv, repeat: 3, filters: width * 4}
      - {op: max_pool}
      - {op: conv, repeat: 3, filters: width * 8}
      - {op: max_pool}
      - {op: conv, repeat: 3, filters: width * 16}
      - {op: max_pool}
  decoder:
    params: {maps: null}
    layers:
      - {op: conv, repeat: 3, filters: width * 16}
      - {op: conv_transpose, filters: width * 8, padding: same}
      - {op: conv, repeat: 3, filters: width * 8}
      - {op: conv_transpose, filters: width * 4, padding: valid}
      - {op: conv, repeat: 3, filters: width * 4}
      - {op: conv_transpose, filters: width * 2, padding: same}
      - {op: conv, repeat: 3, filters: width * 2}
      - {op: conv_transpose, filters: width, padding: valid}
      - {op: conv, repeat: 3, filters: width}
      - {op: conv_transpose, filters: maps, padding: valid}
      - {op: conv, filters: maps, norm: batch_norm, activation: sigmoid}
layers:
  - {name: latent, op: encoder, expect: {output: [9, 9, 256], parameters: 1967616}}
  - {name: mask, op: decoder, from: latent, maps: classes, expect: [299, 299, 1]}
  - {name: reconstruction, op: decoder, from: latent, maps: channels, expect: [299, 299, 1]}
outputs: [mask, reconstruction]
expect: {trainable: 7475646}
train:
  outputs:
    mask: {target: labels}
    reconstruction: {target: image}
assumed:
  - the input is 299×299×1, one of the sizes that the decoders give back unchanged
  - a convolutional block is convolution, batch norm and ReLU
  - pools round down
  - each decoder has its own weights
  - D learns the labels, and D_aux learns to reconstruct the input
  - the table gives no sizes or counts, so those under `expect` follow from this reading
