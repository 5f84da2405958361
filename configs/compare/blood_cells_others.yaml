# The other two methods that are made for segmentation, with one seed.
methods:
  SourceOnly: blood_cells/source_only
  FDA: blood_cells/fda
  AdaptSegNet: blood_cells/adaptsegnet
tasks:
  tecom→cellavision: {source: field/blood_cells/tecom, target: field/blood_cells/cellavision}
  cellavision→tecom: {source: field/blood_cells/cellavision, target: field/blood_cells/tecom}
seeds: [0]
