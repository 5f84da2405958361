# IWAN on Office-31 with ten target classes: a short fine-tuning of ResNet-18 at 160 px that a CPU can do.
base: office31_partial/base
model:
  class_path: IWAN
  init_args:
    discriminator: fc256 relu fc256 relu
    pretrain_fraction: 0.6
    entropy_weight: 0.3
data:
  init_args:
    steps_per_epoch: 100
trainer:
  max_steps: 300
