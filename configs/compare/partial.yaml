# Office-31 with ten classes in the target, over a frozen DINOv2.
options: {data.setting: partial, data.steps_per_epoch: 300}
methods:
  SourceOnly: office31_frozen/source_only
  DANN: office31_frozen/dann
  IWAN: office31_frozen/iwan_partial
  PADA: office31_frozen/pada
tasks:
  A→W: {source: amazon, target: webcam}
  D→W: {source: dslr, target: webcam}
  W→D: {source: webcam, target: dslr}
  A→D: {source: amazon, target: dslr}
  D→A: {source: dslr, target: amazon}
  W→A: {source: webcam, target: amazon}
seeds: [0, 1, 2]
