name: Bisect

on:
  workflow_dispatch:
    inputs:
      cases:
        description: Which cells, as an expression for -k
        required: true
      from:
        description: The older stack. Empty to step back.
      to:
        description: The newer stack. Empty for the newest.

permissions: {}

jobs:
  bisect:
    uses: <repository>/.github/workflows/bisect.yml@<commit>
    permissions:
      contents: write
    with:
      harness: git+https://github.com/<repository>@<commit>
      cases: ${{ inputs.cases }}
      from: ${{ inputs.from }}
      to: ${{ inputs.to }}
