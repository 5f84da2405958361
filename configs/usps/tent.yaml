# Tent from MNIST to USPS: 800 steps on the source, then 200 on the target alone. The settings are not tuned.
# To start from a trained model, pass --model.checkpoint.
model:
  class_path: Tent
  init_args:
    backbone: mcd_usps
    optimizer: adam
    lr: 0.002
    schedule: cosine
    pretrain_fraction: 0.8
    adapt_lr_scale: 0.5
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 1000
trainer:
  max_steps: 1000
