# The six Office-31 tasks over a frozen ResNet-50, adapting without the source. The baseline is the others' first stage.
options: {model.backbone: resnet50.tv_in1k}
methods:
  SourceOnly: {config: office31_frozen/source_only, model.label_smoothing: 0.1}
  SHOT: office31_frozen/shot
  AaD: office31_frozen/aad
tasks:
  A→W: {source: amazon, target: webcam}
  D→W: {source: dslr, target: webcam}
  W→D: {source: webcam, target: dslr}
  A→D: {source: amazon, target: dslr}
  D→A: {source: dslr, target: amazon}
  W→A: {source: webcam, target: amazon}
seeds: [0, 1, 2]
