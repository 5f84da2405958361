# DSAN on Office-31: a short fine-tuning of ResNet-18 at 160 px that a CPU can do.
base: office31/base
model:
  class_path: DSAN
