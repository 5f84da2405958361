# WDGRL: the authors' optimizer and critic, on ResNet-50, for which they have no recipe.
# Not run.
model:
  class_path: WDGRL
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: adam
    lr: 0.0001
    weight_decay: 1.0e-05
    schedule: constant
    critic_steps: 10
    critic_lr_scale: 10.0
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 5000
