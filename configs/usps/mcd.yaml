# MCD from MNIST to USPS. The settings were chosen on USPS → MNIST.
model:
  class_path: MCD
  init_args:
    backbone: mcd_usps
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
    steps_per_epoch: 400
trainer:
  max_steps: 2400
