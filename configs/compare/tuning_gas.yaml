# Twenty settings of MCC on the UCI gas sensor drift data, from one batch to the next.
options:
  data: Tables
  data.root: data
  data.label: gas
  data.batch_size: 64
  data.steps_per_epoch: 200
  model.backbone: mlp
  trainer.max_steps: 200
methods: [MCC]
search:
  model.lr: [0.0003, 0.003, 0.01, 0.03, 0.3]
  model.confusion_weight: [0.1, 1.0, 3.0, 10.0]
tasks:
  1→2: {source: field/gas/batch1.csv, target: field/gas/batch2.csv}
  3→4: {source: field/gas/batch3.csv, target: field/gas/batch4.csv}
seeds: [0, 1, 2]
