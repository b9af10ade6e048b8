name: Benchmark history

on:
  push:
    branches: [main]

# One job at a time adds to the branch. Each takes the recent commits that have no results, so none is lost in the queue.
concurrency: benchmark-history

permissions:
  contents: write
  pages: write
  id-token: write

jobs:
  history:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    environment: github-pages
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install "asv>=0.6.5"
      - run: |
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          python -m benchmarks.history origin --skip-existing-commits --bench '^(cold|gated)\.' HEAD~20..HEAD
      - uses: actions/upload-pages-artifact@v3
        with:
          path: .asv/html
      - uses: actions/deploy-pages@v4
