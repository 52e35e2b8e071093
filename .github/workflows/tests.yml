# The oldest and the newest Python, on Linux and macOS. Tests of hosts, browsers and forges skip here; see .ci/run.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
    branches-ignore: [loopx/state]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test test-slow
