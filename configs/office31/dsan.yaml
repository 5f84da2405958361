# DSAN on Office-31: a short fine-tuning of ResNet-18 at 160 px that a CPU can do.
# The settings were chosen on amazon → dslr.
model:
  class_path: DSAN
  init_args:
    backbone: resnet18.tv_in1k
    image_size: 160
    bottleneck: fc256
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 160
trainer:
  max_steps: 480
