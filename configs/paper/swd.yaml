# SWD: MCD's recipe for Office-31, as the authors' code has none.
# Not run.
model:
  class_path: SWD
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: sgd
    lr: 0.001
    backbone_lr_scale: 0.1
    schedule: constant
    batch_norm: joint
    head: drop fc1024 bn relu drop fc1024 bn relu
    discrepancy_weight: 10.0
    balance_weight: 0.01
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
