# Fine-tuning ResNet-18 from the JPEG files, with 31 source classes and 10 of them in the target.
# IWAN's first stage is the baseline's whole run.
methods:
  SourceOnly: office31_partial/source_only
  DANN: office31_partial/dann
  IWAN: office31_partial/iwan
tasks:
  A→W: {source: amazon, target: webcam}
seeds: [0, 1, 2]
