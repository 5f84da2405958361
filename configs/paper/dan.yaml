# DAN: TLlib's recipe for Office-31. Its decay, (1 + 0.0003 · step)^−0.75, is ours over 33,333 steps.
# TLlib's BatchNorm has one set of running statistics for its two passes, where we keep one for each domain.
# Not run.
model:
  class_path: DAN
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.003
    schedule_steps: 33333
    batch_norm: separate
    estimator: linear_time
    ramp_up: false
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
