# HDA: the authors' recipe for Office-Home.
# Not run.
model:
  class_path: HDA
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
    schedule_steps: 10000
    kaiming_discriminator: true
data:
  class_path: OfficeHome
  init_args:
    root: data
    source: art
    target: clipart
    batch_size: 36
    steps_per_epoch: 1000
trainer:
  max_steps: 6000
