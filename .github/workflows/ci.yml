name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # As root on Debian, test/run installs the packages that it needs.
    container:
      image: golang:1.26-bookworm
      options: --init
    env:
      # The checkout belongs to another user, so git would refuse to describe it.
      GOFLAGS: -buildvcs=false
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test builds the first release from the history
      - run: .ci/run
