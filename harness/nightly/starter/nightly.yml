name: Nightly

on:
  schedule:
    - cron: "17 16 * * *"
  workflow_dispatch:
    inputs:
      stacks:
        description: Stacks, lanes or ranges, with spaces between. Empty for every lane.

permissions: {}

jobs:
  nightly:
    uses: <repository>/.github/workflows/nightly.yml@<commit>
    # The most that any of its jobs gets. Those that run upstream's code can only read.
    permissions:
      contents: write
      issues: write
      pages: write
      id-token: write
    with:
      harness: git+https://github.com/<repository>@<commit>
      stacks: ${{ inputs.stacks }}
      shards: "1"
      # Raise it once a case has a CoreML flow.
      macos-shards: "0"
