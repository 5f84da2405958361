# What the generalization configs share.
model:
  class_path: SourceOnly
  init_args:
    backbone: dann_mnist
    optimizer: adam
    lr: 0.0015
    schedule: cosine
data:
  class_path: Digits
  init_args:
    root: data
    source: [mnist, usps]
    target: mnist_m
    batch_size: 64
    steps_per_epoch: 800
trainer:
  max_steps: 800
