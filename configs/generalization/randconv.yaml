# RandConv on MNIST alone. MNIST-M is only scored.
model:
  class_path: RandConv
  init_args:
    backbone: dann_mnist
    optimizer: adam
    lr: 0.0015
    schedule: cosine
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: mnist_m
    batch_size: 32
    steps_per_epoch: 2000
trainer:
  max_steps: 2000
