# Fine-tuning ResNet-18 from the JPEG files.
methods:
  SourceOnly: office31/source_only
  DSAN: office31/dsan
tasks:
  A→W: {source: amazon, target: webcam}
seeds: [0, 1, 2]
