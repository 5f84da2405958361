# DSN from MNIST to MNIST-M, on the network of the DANN paper with dropout added.
# It aligns the convolutions' output, where the authors align a dense layer of 100 units after them.
# The settings were chosen on this task's training images.
model:
  class_path: DSN
  init_args:
    backbone: dann_mnist
    head: fc100 relu drop fc100 relu
    optimizer: adam
    lr: 0.001
    momentum: 0.5
    weight_decay: 0.0001
    schedule: cosine
    discriminator: fc100 relu drop
    domain_weight: 1.0
    reconstruction_weight: 0.64
    warmup_fraction: 0.02
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: mnist_m
    batch_size: 32
    steps_per_epoch: 4000
trainer:
  max_steps: 24000
