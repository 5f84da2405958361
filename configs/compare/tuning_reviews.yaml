# Twenty settings of DSAN on Amazon reviews. Each of the four domains takes part once.
options:
  data: Tables
  data.root: data
  data.batch_size: 64
  data.steps_per_epoch: 150
  model.backbone: mlp
  trainer.max_steps: 150
methods: [DSAN]
search:
  model.lr: [0.0003, 0.003, 0.01, 0.03, 0.3]
  model.lmmd_weight: [0.05, 0.5, 1.5, 5.0]
tasks:
  B→K:
    source: amazon_reviews/books_train.svmlight
    target: amazon_reviews/kitchen_train.svmlight
    target_test: amazon_reviews/kitchen_test.svmlight
  D→E:
    source: amazon_reviews/dvd_train.svmlight
    target: amazon_reviews/electronics_train.svmlight
    target_test: amazon_reviews/electronics_test.svmlight
seeds: [0, 1, 2]
