# The six Office-31 tasks over a frozen ResNet-50.
options: {model.backbone: resnet50.tv_in1k}
methods:
  SourceOnly: office31_frozen/source_only
  DANN: office31_frozen/dann
  MCD: office31_frozen/mcd
  DSAN: office31_frozen/dsan
  IWAN: office31_frozen/iwan
tasks:
  A→W: {source: amazon, target: webcam}
  D→W: {source: dslr, target: webcam}
  W→D: {source: webcam, target: dslr}
  A→D: {source: amazon, target: dslr}
  D→A: {source: dslr, target: amazon}
  W→A: {source: webcam, target: amazon}
seeds: [0, 1, 2]
# TLlib's own runs at their best epoch, with the backbone fine-tuned. They are the column Avg in
# examples/domain_adaptation/image_classification/README.md of https://github.com/thuml/Transfer-Learning-Library
published:
  SourceOnly: {mean: 79.5}
  DANN: {mean: 86.1}
  MCD: {mean: 85.4}
