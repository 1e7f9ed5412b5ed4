site_name: mpiaio
site_description: An MPI runtime for Python, built on asyncio
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
hooks: [docs/hooks.py]  # adds the reference
exclude_docs: |
  hooks.py
  __pycache__/
markdown_extensions: [attr_list]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - tutorial.md
      - async.md
      - compatibility.md
      - datatypes.md
      - tensors.md
      - collectives.md
      - one-sided.md
      - files.md
      - services.md
      - pool.md
      - fault-tolerance.md
      - compiled.md
  - Running:
      - launching.md
      - clusters.md
      - debugging.md
      - profiling.md
      - testing.md
      - settings.md
      - performance.md
  - Design:
      - architecture.md
      - design/engine.md
      - design/transports.md
      - design/connections.md
      - design/requests.md
      - design/collectives.md
      - design/communicators.md
      - design/fault-tolerance.md
      - design/rma.md
      - design/files.md
      - design/datatypes.md
      - design/gpu.md
      - design/handles.md
      - design/public-calls.md
      - design/libmpi.md
      - design/daemon.md
      - design/engine-tests.md
