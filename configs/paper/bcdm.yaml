# BCDM: the authors' recipe for VisDA. Momentum with a tenth of the rate stands for its backbone's plain SGD.
# Not run.
model:
  class_path: BCDM
  init_args:
    backbone: resnet101.tv_in1k
    optimizer: sgd
    lr: 0.001
    backbone_lr_scale: 0.03
data:
  class_path: VisDA2017
  init_args:
    root: data
    source: synthetic
    target: real
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 47620
