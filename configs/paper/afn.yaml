# AFN: the authors' recipe for Office-31. Momentum with a tenth of the rate stands for its backbone's plain SGD.
# Not run.
model:
  class_path: AFN
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: sgd
    lr: 0.001
    schedule: constant
    target_losses:
      entropy: 0.1
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 500
trainer:
  max_steps: 2500
