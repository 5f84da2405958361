# DAREGRAM from red to white wine, in the UCI wine quality data. The settings are not tuned.
model:
  class_path: DAREGRAM
  init_args:
    backbone: mlp
data:
  class_path: Tables
  init_args:
    root: data
    source: field/wine/red.csv
    target: field/wine/white.csv
    label: quality
trainer:
  max_steps: 1000
