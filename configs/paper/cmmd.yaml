# CMMD: DSAN's recipe for Office-31, as no paper has one.
# Not run.
model:
  class_path: CMMD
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
