name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  all-checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: .ci/run
        env:
          CHROMIUM: /usr/bin/google-chrome

  test:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: "3.11", versions: "--constraint .ci/oldest.txt" }
          - { system: ubuntu-latest, python: "3.13" }
          - { system: macos-latest, python: "3.13" }
          - { system: windows-latest, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install --editable ".[dev]" ${{ matrix.versions }}
      - run: python -m rankthree compile
      - run: python -m pytest -q --numprocesses auto

  regressions:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make regressions BASE="$BASE_COMMIT"
        env:
          BASE_COMMIT: ${{ github.event.pull_request.base.sha }}
      - if: failure()
        run: cat .asv/regressions.log
