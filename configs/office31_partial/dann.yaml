# DANN on Office-31 with ten target classes: a short fine-tuning of ResNet-18 at 160 px that a CPU can do.
base: office31_partial/base
model:
  class_path: DANN
  init_args:
    discriminator: fc256 relu fc256 relu
