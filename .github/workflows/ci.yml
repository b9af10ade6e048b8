name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make lint
      - run: make docs
      - run: make test
        env:
          CHROMIUM: /usr/bin/google-chrome
      - run: make test-checked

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
