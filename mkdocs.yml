site_name: Data Breadcrumbs
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from a folder
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: material
  font: false # which would be fetched from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
nav:
  - Start here: index.md
  - Guides:
      - guides/adopt-a-project.md
      - guides/load-files.md
      - guides/close-a-month.md
      - guides/answer-an-auditor.md
      - guides/review-a-change.md
      - guides/run-in-production.md
  - How it works:
      - how-it-works/time.md
      - how-it-works/capsule.md
      - how-it-works/skips.md
      - how-it-works/architecture.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/engines.md
      - reference/dbt.md
      - reference/dagster.md
      - reference/files.md
      - reference/evidence.md
      - reference/personal-data.md
      - reference/limits.md
      - reference/benchmarks.md
