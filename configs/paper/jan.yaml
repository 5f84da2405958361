# JAN: TLlib's recipe for Office-31. Its decay, (1 + 0.0003 · step)^−0.75, is ours over 33,333 steps.
# Not run.
model:
  class_path: JAN
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.003
    schedule_steps: 33333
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
