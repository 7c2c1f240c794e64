name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container:
      image: python:3.11-bookworm # Debian, for its Chromium and PostgreSQL
      options: --shm-size=6g # the tests keep their files there
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
