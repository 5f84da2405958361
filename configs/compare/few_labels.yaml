# Office-31 W→A with a few labels per target class, over a frozen DINOv2. Each seed draws other samples.
options: {data.source: webcam, data.target: amazon, data.steps_per_epoch: 750}
methods:
  SourceOnly: office31_frozen/source_only
  FineTune: office31_frozen/fine_tune
  Source + labels: {config: office31_frozen/source_only, model.labelled_weight: 1.0}
  DSAN + labels: office31_frozen/dsan
tasks:
  1: {labels_per_class: 1}
  3: {labels_per_class: 3}
  10: {labels_per_class: 10}
seeds: [0, 1, 2]
