# DSAN: the authors' recipe for Office-31, 200 passes over the source.
# Not run.
model:
  class_path: DSAN
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: sgd
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 17600
