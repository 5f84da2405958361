# DANN on word counts of Amazon reviews. The settings were chosen on books → kitchen.
base: amazon_reviews/base
model:
  class_path: DANN
