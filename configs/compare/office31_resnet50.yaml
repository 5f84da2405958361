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
# With the backbone fine-tuned, and mostly with checkpoints picked by target labels.
published:
  SourceOnly: {mean: 76.1}
  DANN: {mean: 82.2}
  MCD: {mean: 85.4}
  DSAN: {mean: 88.4}
