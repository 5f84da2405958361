# IWAN on Office-31 with ten target classes: a short fine-tuning of ResNet-18 at 160 px that a CPU can do.
# The settings were chosen on amazon → dslr.
model:
  class_path: IWAN
  init_args:
    backbone: resnet18.tv_in1k
    image_size: 160
    discriminator: fc256 relu fc256 relu
    pretrain_fraction: 0.6
    entropy_weight: 0.3
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    setting: partial
    batch_size: 32
    steps_per_epoch: 100
trainer:
  max_steps: 300
