# Twenty settings of DANN on two hard Office-31 tasks, over a frozen ResNet-50.
options:
  data: Office31
  data.root: data
  data.batch_size: 64
  data.steps_per_epoch: 300
  model.backbone: resnet50.tv_in1k
  model.frozen_backbone: true
  trainer.max_steps: 300
methods:
  DANN: {model: DANN, model.batch_norm: separate}
search:
  model.lr: [0.0003, 0.003, 0.01, 0.03, 0.3]
  model.domain_weight: [0.1, 1.0, 3.0, 10.0]
tasks:
  A→W: {source: amazon, target: webcam}
  D→A: {source: dslr, target: amazon}
seeds: [0, 1, 2]
