# ADDA: TLlib's layers, rates and stages for Office-31: 3,000 steps on the source, then 20,000 at the same rate.
# schedule_steps gives stage two TLlib's decay, (1 + 0.0003 · step)^−0.75. Stage one decays to 0.17, and TLlib's to 0.62.
# The target's encoder has the paper's inverted labels and is in eval mode. TLlib trains it in train mode, through a
# gradient reversal that ramps up to 2.
# Not run.
model:
  class_path: ADDA
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.001
    weight_decay: 0.001
    schedule_steps: 36333
    pretrain_fraction: 0.08257
    adapt_lr_scale: 1.0
    discriminator: fc1024 bn relu fc1024 bn relu
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 23000
