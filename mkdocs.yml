site_name: glmjax
site_description: Generalized linear models on JAX
site_dir: build/site
use_directory_urls: false
watch: [README.md, examples, glmjax]

nav:
  - Home: index.md
  - Start:
      - choosing.md
      - fitting.md
      - data.md
      - migrating.md
  - After a fit:
      - inference.md
      - effects.md
      - reporting.md
      - diagnostics.md
      - bootstrap.md
      - classification.md
      - plots.md
      - saving.md
  - Further models:
      - hard-data.md
      - mixed.md
      - panels.md
      - smooths.md
      - surveys.md
      - several-predictors.md
      - shrinkage.md
      - many.md
      - large-data.md
  - With other tools:
      - scikit-learn.md
      - command.md
      - jax.md
      - compiling.md
  - API reference:
      - api/functions.md
      - api/results.md
      - api/models.md
      - api/extras.md
  - About:
      - limits.md
      - benchmarks.md
      - architecture.md

exclude_docs: /_site/
not_in_nav: /examples/

# Under --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

hooks:
  - docs/_site/borrowed.py
  - docs/_site/complete.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/_site/doctests.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_attribute_values: false
            show_root_heading: true
            show_source: false
            show_symbol_type_toc: true
