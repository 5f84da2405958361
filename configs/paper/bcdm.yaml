# BCDM: the authors' losses, heads and heads' rate for VisDA. It differs from their code in these ways:
# - Their backbone has plain SGD at a constant 0.0003. Ours has momentum at a tenth of that rate, which starts with the
#   same effective step, and then decays with the heads' rate to a sixth.
# - Their bottleneck is never trained, and ours is.
# - They crop the centre, and start the heads from normal weights with a deviation of 0.01.
# - They run about 100,000 steps and report the best epoch. This run ends with the span of their schedule.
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
