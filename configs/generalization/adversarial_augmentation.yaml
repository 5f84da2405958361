# AdversarialAugmentation on MNIST alone. MNIST-M is only scored.
base: generalization/base
model:
  class_path: AdversarialAugmentation
  init_args:
    interval: 15
    pool_size: 4096
data:
  init_args:
    source: mnist
    batch_size: 32
    steps_per_epoch: 2000
trainer:
  max_steps: 2000
