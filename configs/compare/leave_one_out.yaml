# Each digit set in turn is unseen, and the other two are the sources.
methods:
  ERM: generalization/erm
  MultiDANN: generalization/multi_dann
  MultiCORAL: generalization/multi_coral
  GroupDRO: generalization/group_dro
  MixStyle: generalization/mixstyle
leave_one_out: [mnist, usps, mnist_m]
seeds: [0, 1, 2]
