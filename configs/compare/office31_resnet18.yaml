# The methods that learn from their own predictions, on Office-31 A→W over a frozen ResNet-18.
options: {model.backbone: resnet18.tv_in1k}
methods:
  SourceOnly: office31_frozen/source_only
  SourceOnly, smoothed: {config: office31_frozen/source_only, model.label_smoothing: 0.1}
  SourceOnly, strong view: {config: office31_frozen/source_only, model.source_view: strong}
  DSAN: office31_frozen/dsan
  FixMatch: office31_frozen/fixmatch
  AdaMatch: office31_frozen/adamatch
  MIC: office31_frozen/mic
  DeepJDOT: office31_frozen/deepjdot
  SHOT: office31_frozen/shot
  AaD: office31_frozen/aad
  SAR: office31_frozen/sar
tasks:
  A→W: {source: amazon, target: webcam}
seeds: [0, 1, 2]
