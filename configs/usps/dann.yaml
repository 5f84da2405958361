# DANN from MNIST to USPS. The settings were chosen on USPS → MNIST.
model:
  class_path: DANN
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.001
    schedule: cosine
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 1000
trainer:
  max_steps: 6000
