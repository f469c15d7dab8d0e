# The manual as a site. manual/run builds it.
site_name: tensorops
site_description: Tensor operators, forward and backward, behind a stable C ABI
use_directory_urls: false # so that the pages also open straight from the disk
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - md_in_html
  - toc: {permalink: true}

# The hooks add the pages under c/, from the headers, and under repository/, from what is linked outside docs/.
hooks: [manual/hooks.py]
watch: [include, manual]
not_in_nav: /repository/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Quick starts:
      - Quick start in C: quick-start-c.md
      - Quick start in Python: quick-start-python.md
      - Building and installing: install.md
  - Concepts:
      - concepts/tensors.md
      - concepts/complex.md
      - concepts/constants.md
      - concepts/ops.md
      - concepts/gradients.md
      - concepts/devices.md
      - concepts/graphs.md
      - concepts/errors.md
  - How-to:
      - scopes.md
      - c-api.md
      - graphs.md
      - python.md
      - compile.md
      - trades.md
      - quantisation.md
      - fft.md
      - linalg.md
      - vision.md
      - other-languages.md
      - files.md
      - backends.md
      - distributed.md
      - embedding.md
      - plugins.md
      - language-model.md
      - tokenizers.md
      - training.md
  - Reference:
      - C API:
          - c/tensorops.md
          - c/scope.md
          - c/graph.md
          - c/io.md
          - c/communicator.md
          - c/plugin.md
      - Ops:
          - Overview and elementwise ops: ops.md
          - ops/cast.md
          - ops/reduction.md
          - ops/statistic.md
          - ops/scan.md
          - ops/sorting.md
          - ops/indexing.md
          - ops/building.md
          - ops/random.md
          - ops/distance.md
          - ops/network.md
          - ops/sequence.md
          - ops/vision.md
          - ops/quantised.md
          - ops/fourier.md
          - ops/linalg.md
          - ops/normalisation.md
          - ops/rotary.md
          - ops/loss.md
          - ops/optimiser.md
          - ops/collective.md
      - limits.md
      - numerics.md
      - environment.md
      - compatibility.md
      - names.md
      - onnx.md
      - performance.md
      - survey.md
      - Changelog: repository/CHANGELOG.md
  - Internals:
      - Contributing: repository/CONTRIBUTING.md
      - internals/architecture.md
      - internals/adding-an-op.md
      - The formula dialect: repository/src/formula/README.md
      - internals/cpu.md
      - internals/complex.md
      - internals/gemm.md
      - internals/narrow-products.md
      - internals/quantised-products.md
      - internals/fourier.md
      - internals/linear-algebra.md
      - internals/distances.md
      - internals/network.md
      - internals/sequences.md
      - internals/vision.md
      - internals/graph-compiler.md
      - internals/gpu-kernels.md
      - internals/gpu-testing.md
      - internals/testing.md
      - internals/robustness.md
      - internals/abi.md
      - internals/building.md
