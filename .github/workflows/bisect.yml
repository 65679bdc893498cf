name: Bisect

on:
  workflow_dispatch:
    inputs:
      cases:
        description: Which cells, as an expression for -k
        required: true
      flow:
        description: Only this flow
      from:
        description: The older stack, such as 1.4.0 or nightly:2026-08-01. Empty to step back.
      to:
        description: The newer stack. Empty for the newest.
      scan:
        description: Run every stack in the range
        type: boolean
  workflow_call:
    inputs:
      harness:
        description: What pip installs, such as git+https://github.com/OWNER/export-harness@COMMIT
        type: string
        required: true
      cases:
        type: string
        required: true
      flow:
        type: string
      from:
        type: string
      to:
        type: string
      scan:
        type: boolean

env:
  HARNESS: ${{ inputs.harness || '.' }}
  HARNESS_CPU_WHEELS: "1"

permissions: {}

jobs:
  bisect:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      - &install
        run: pip install --quiet "$HARNESS"
      - run: harness nightly load
        env: &token
          GITHUB_TOKEN: ${{ github.token }}
      - timeout-minutes: 330
        run: >-
          harness bisect --all -k "$CASES" ${FLOW:+--flow "$FLOW"} ${FROM:+--from "$FROM"}
          ${TO:+--to "$TO"} ${SCAN:+--scan} --markdown "$GITHUB_STEP_SUMMARY"
          --source executorch=https://github.com/pytorch/executorch
        env:
          CASES: ${{ inputs.cases }}
          FLOW: ${{ inputs.flow }}
          FROM: ${{ inputs.from }}
          TO: ${{ inputs.to }}
          SCAN: ${{ inputs.scan || '' }}
      - if: always()
        run: harness nightly pack "$RUNNER_TEMP/archive/bisect.zip"
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: bisect
          path: ${{ runner.temp }}/archive
          overwrite: true
          retention-days: 7

  save:
    needs: bisect
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # to push to the data branch
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: bisect
          path: ${{ runner.temp }}/archives
      - run: harness nightly save "$RUNNER_TEMP/archives" >> "$GITHUB_STEP_SUMMARY"
        env: *token
