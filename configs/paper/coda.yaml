# CoDA: the optimizer of the papers' digit runs, slowed for ResNet-50, for which they have no recipe.
# Not run.
model:
  class_path: CoDA
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: adam
    lr: 0.0001
    momentum: 0.5
    weight_decay: 0.0
    schedule: constant
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 10000
