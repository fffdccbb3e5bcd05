# Tests on real Windows, on the CPU device: the wheel that is shipped, which MinGW builds, and a build by MSVC.
name: Windows

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: windows-${{ github.ref }}
  cancel-in-progress: true

jobs:
  mingw:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - run: scripts/build-windows
      - uses: actions/upload-artifact@v4
        with:
          name: mingw
          path: |
            build/packages/*.whl
            build/windows/bin/cpu/
          if-no-files-found: error

  test:
    needs: mingw
    runs-on: windows-2022
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        compiler: [mingw, msvc]
    defaults:
      run:
        shell: bash
    env:
      LONGHAUL_CPU_CLOCK: virtual
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: mingw
          path: build/mingw
      - name: Install the shipped wheel
        if: matrix.compiler == 'mingw'
        run: pip install build/mingw/packages/*.whl
      - name: Build with MSVC, and add MinGW's CPU device, which MSVC cannot link
        if: matrix.compiler == 'msvc'
        run: |
          pip install --verbose .
          cp -r build/mingw/windows/bin/cpu "$(python -c 'import longhaul; print(*longhaul.__path__)')/bin/"
      - run: longhaul doctor
      - run: longhaul demo --device cpu
      - run: longhaul check --device cpu
      - name: Slice a kernel that Python launches
        run: longhaul run --strict --device cpu --watchdog 100us --slice 20us -- python tests/install/long_kernel.py
      - name: Slice it with no wrapper
        run: LONGHAUL_CPU_WATCHDOG=100us python tests/install/long_kernel.py protect
