# AdversarialAugmentation on MNIST alone. MNIST-M is only scored.
# step_length and distance_weight were chosen on USPS → MNIST, with MNIST's training images.
base: generalization/base
model:
  class_path: AdversarialAugmentation
  init_args:
    step_length: 0.006
    distance_weight: 30.0
    interval: 15
    pool_size: 4096
data:
  init_args:
    source: mnist
    batch_size: 32
    steps_per_epoch: 2000
trainer:
  max_steps: 2000
