# CDAN: the authors' recipe for Office-31, ended with its schedules.
# Not run.
model:
  class_path: CDAN
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 36
    steps_per_epoch: 1000
trainer:
  max_steps: 10000
