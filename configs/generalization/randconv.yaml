# RandConv on MNIST alone. MNIST-M is only scored.
base: generalization/base
model:
  class_path: RandConv
data:
  init_args:
    source: mnist
    batch_size: 32
    steps_per_epoch: 2000
trainer:
  max_steps: 2000
