# AdaMatch from MNIST to MNIST-M, with the built-in views and no other augmentation.
# The settings were chosen on this task.
base: mnist_m/base
model:
  class_path: AdaMatch
  init_args:
    backbone: small_vgg
    head: ''
    bottleneck: fc64 bn relu
    batch_norm: separate
    optimizer: adam
    lr: 0.005
    weight_decay: 0.0001
    schedule: cosine
    threshold: 0.8
    target_weight: 2.0
data:
  init_args:
    steps_per_epoch: 3000
trainer:
  max_steps: 3000
