site_name: paralearn
site_description: Learning algorithms that compose
use_directory_urls: false
extra_css: [wide.css]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.follow]
  palette: # The pictures follow the reader's setting, so the page must too.
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

plugins:
  - search:
      pipeline: [stemmer, stopWordFilter, trimmer]
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [griffe_sphinx] # Reads the "#:" comments on attributes.
            show_source: false
            show_bases: false
            show_root_toc_entry: false
            separate_signature: true
            line_length: 88
            docstring_section_style: list
            group_by_category: false
            merge_init_into_class: true
            members_order: [__all__, source]
            filters: public
            inherited_members: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

nav:
  - Home: index.md
  - Tutorials:
      - tutorial.md
      - tables.md
      - solvers.md
      - paper.md
  - How to:
      - diagrams.md
      - layers.md
      - traces.md
      - pictures.md
      - training.md
      - saving.md
      - distributed.md
      - command.md
      - trees.md
      - black-boxes.md
      - adapters.md
      - writing-learners.md
      - help.md
  - Explanation:
      - backprop.md
      - rules.md
      - spaces.md
      - checks.md
      - growth.md
      - lenses-and-games.md
      - engine.md
      - performance.md
      - architecture.md
  - Reference:
      - glossary.md
      - Files and columns: files.md
      - API:
          - All names: api.md
          - reference/paralearn.md
          - reference/para.md
          - reference/learners.md
          - reference/tables.md
          - reference/rules.md
          - reference/errors.md
          - reference/optimizers.md
          - reference/schedules.md
          - reference/manifolds.md
          - reference/circuits.md
          - reference/theory.md
          - reference/protocol.md
          - reference/datasets.md
