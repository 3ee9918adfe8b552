site_name: paralearn
site_description: Learning algorithms that compose
use_directory_urls: false # So that the site opens from a folder.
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
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_bases: false
            show_root_toc_entry: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: public
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }
