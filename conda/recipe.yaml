# Build it from the checkout with: rattler-build build --recipe conda/recipe.yaml --channel conda-forge
package:
  name: longhaul
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  skip: not linux
  script:
    - >-
      $PYTHON -m pip install . --verbose --no-deps --no-build-isolation -Ccmake.define.LONGHAUL_FETCH=OFF
      -Ccmake.define.LONGHAUL_CUDA_INCLUDE_DIR="$(echo "$PREFIX"/targets/*/include)"
  python:
    entry_points:
      - longhaul = longhaul.__main__:main

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.22
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=1.0
    - cuda-version 13.0.*
    - if: x86_64
      then: [cuda-cudart-dev_linux-64, cuda-crt-dev_linux-64]
      else: [cuda-cudart-dev_linux-aarch64, cuda-crt-dev_linux-aarch64]
    - cli11 2.4.*
    - cpp-expected 1.1.*
    - fmt 9.1.*
    - lz4-c 1.9.4.*
    - lz4-c-static 1.9.4.*
    - nlohmann_json
    - xxhash
    - zstd-static
  run:
    - python
  # These are linked statically, or used only for their headers.
  ignore_run_exports:
    by_name: [cuda-cudart, cuda-version, fmt, lz4-c, xxhash, zstd]

tests:
  - python:
      imports: [longhaul]
  - script:
      - LONGHAUL_CPU_CLOCK=virtual longhaul demo --device cpu

about:
  summary: Runs long CUDA kernels as many short launches
  license: Apache-2.0
  license_file: LICENSE
