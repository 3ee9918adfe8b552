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
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette: { primary: blue grey }

plugins:
  - search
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
            merge_init_into_class: true
            members_order: source
            filters: public
            inherited_members: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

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
      - training.md
      - streams.md
      - saving.md
      - command.md
      - files.md
      - scikit-learn.md
      - trees.md
      - black-boxes.md
      - ensembles.md
      - adapters.md
      - pretrained.md
      - writing-learners.md
      - checks.md
      - pictures.md
      - distributed.md
      - help.md
  - Explanation:
      - backprop.md
      - rules.md
      - graphs.md
      - traces.md
      - manifolds.md
      - circuits.md
      - dreaming.md
      - growth.md
      - lenses-and-games.md
      - engine.md
      - performance.md
      - architecture.md
  - Reference:
      - glossary.md
      - api.md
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
