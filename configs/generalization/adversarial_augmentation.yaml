# AdversarialAugmentation on MNIST alone. MNIST-M is only scored.
# step_length and distance_weight were chosen on USPS → MNIST, with MNIST's training images.
model:
  class_path: AdversarialAugmentation
  init_args:
    backbone: dann_mnist
    optimizer: adam
    lr: 0.0015
    schedule: cosine
    step_length: 0.006
    distance_weight: 30.0
    interval: 15
    pool_size: 4096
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
