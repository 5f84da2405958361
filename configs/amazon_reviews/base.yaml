# What the amazon_reviews configs share.
model:
  class_path: SourceOnly
  init_args:
    backbone: mlp
data:
  class_path: Tables
  init_args:
    root: data
    source: amazon_reviews/books_train.svmlight
    target: amazon_reviews/dvd_train.svmlight
    target_test: amazon_reviews/dvd_test.svmlight
    batch_size: 64
    steps_per_epoch: 100
trainer:
  max_steps: 400
