site_name: lightning_da
site_description: Domain adaptation for PyTorch Lightning
strict: true
# The built site then also works when it is opened from a folder.
use_directory_urls: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Choosing a method: settings.md
  - Adapt in one command:
      - adapt.md
      - adapt_images.md
      - adapt_candidates.md
  - Prepare the data:
      - data.md
      - tables.md
      - tasks.md
      - segmentation.md
  - Train:
      - training.md
      - embedding.md
      - terms.md
      - devices.md
      - evaluation.md
      - tuning.md
      - new_method.md
  - Use a model:
      - predicting.md
      - export.md
      - safety.md
  - Measurements:
      - results.md
      - speed.md
  - Reference:
      - Overview: reference.md
      - Methods at a glance: methods.md
      - API:
          - api/functions.md
          - api/methods.md
          - api/base.md
          - api/datamodules.md
          - api/terms.md
          - api/losses.md
          - api/shallow.md
          - api/evaluation.md
          - api/networks.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.magiclink
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_root_full_path: false
            show_source: false

watch: [lightning_da]
