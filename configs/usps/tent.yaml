# Tent from MNIST to USPS: 800 steps on the source, then 200 on the target alone. The settings are not tuned.
# To start from a trained model, pass --model.checkpoint.
base: usps/base
model:
  class_path: Tent
  init_args:
    backbone: mcd_usps
    lr: 0.002
    pretrain_fraction: 0.8
    adapt_lr_scale: 0.5
data:
  init_args:
    steps_per_epoch: 1000
trainer:
  max_steps: 1000
