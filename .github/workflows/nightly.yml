# Other repositories call this workflow; `harness init` writes the call. See docs/nightly.md.
name: Nightly

on:
  schedule:
    # executorch cuts its nightly at 11:30 UTC, and its wheels follow within hours.
    - cron: "17 16 * * *"
  workflow_dispatch:
    inputs:
      stacks:
        description: Stacks, lanes or ranges, with spaces between. Empty for every lane.
      shards:
        description: Linux jobs for each new stack
      macos-shards:
        description: macOS jobs for each new stack, to run CoreML. 0 for none.
  workflow_call:
    inputs:
      harness:
        description: What pip installs, such as git+https://github.com/OWNER/export-harness@COMMIT
        type: string
        required: true
      stacks:
        description: Stacks, lanes or ranges, with spaces between. Empty for every lane.
        type: string
      shards:
        description: Linux jobs for each new stack
        type: string
      macos-shards:
        description: macOS jobs for each new stack, to run CoreML. 0 for none.
        type: string
      explore-minutes:
        description: Minutes for each stack to look for upstream's regressions with generated programs. Empty for none.
        type: string
      site:
        description: Where the site goes, pages or artifact. Empty for Pages only if the repository is public.
        type: string

env:
  HARNESS: ${{ inputs.harness || '.' }}
  STACKS: ${{ inputs.stacks || '' }}
  SHARDS: ${{ inputs.shards || '4' }}
  MACOS_SHARDS: ${{ inputs.macos-shards || '1' }}
  # Only the harness's own repository explores unasked.
  EXPLORE_MINUTES: ${{ inputs.explore-minutes || (inputs.harness && '0') || '5' }}
  # A runner has 14 GB of disk, and one CUDA build takes half of that.
  HARNESS_CPU_WHEELS: "1"

# The jobs that run upstream's code (plan, run, bisect) can only read. No job uses a cache, through
# which they could reach the others.
permissions: {}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      lanes: ${{ steps.plan.outputs.lanes }}
      unpinned: ${{ steps.plan.outputs.unpinned }}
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
      - run: harness nightly load --nights 7
        env: &token
          GITHUB_TOKEN: ${{ github.token }}
      - id: plan
        run: >-
          harness nightly plan --shards "$SHARDS" --macos-shards "$MACOS_SHARDS" -- "$STACKS"
          >> "$GITHUB_OUTPUT"
        env: *token
      # Shards agree on their split only if all start from the same history.
      - if: ${{ !cancelled() && steps.plan.outputs.jobs }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: start
          path: results
          overwrite: true
          retention-days: 3

  run:
    name: ${{ matrix.job.stack }} ${{ matrix.job.shard }} ${{ matrix.job.macos && 'macOS' || 'Linux' }}
    needs: plan
    if: ${{ !cancelled() && needs.plan.outputs.jobs }}
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.job.macos && 'macos-15' || 'ubuntu-24.04' }}
    permissions:
      contents: read
    env:
      ID: ${{ matrix.job.id }}
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: start
          path: results
      # Less than a job's six hours, so that what did finish is still packed.
      - timeout-minutes: 330
        run: harness nightly run --shard "$SHARD" ${MACOS:+--only-native} -- "$STACK"
        env:
          STACK: ${{ matrix.job.stack }}
          SHARD: ${{ matrix.job.shard }}
          MACOS: ${{ matrix.job.macos || '' }}
      - if: ${{ !cancelled() && env.EXPLORE_MINUTES != '0' && endsWith(matrix.job.id, '-linux-1') }}
        run: harness nightly explore --minutes "$EXPLORE_MINUTES" -- "$STACK"
        env:
          STACK: ${{ matrix.job.stack }}
      - &pack
        if: always()
        run: harness nightly pack "$RUNNER_TEMP/archive/$ID.zip"
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: run-${{ matrix.job.id }}
          path: ${{ runner.temp }}/archive
          overwrite: true
          retention-days: 7

  save:
    needs: [plan, run]
    # Also after a plan that failed, so that the site can say so.
    if: ${{ always() && (needs.plan.outputs.jobs || needs.plan.result != 'success') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # to push to the data branch
    steps:
      - *checkout
      - *python
      - *install
      # Outside the checkout, where nothing in them can pass for code or settings.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: run-*
          path: ${{ runner.temp }}/archives
      - if: always()
        run: >-
          harness nightly save "$RUNNER_TEMP/archives" --expect "$JOBS" --unpinned "$UNPINNED"
          --planned "$STACKS" >> "$GITHUB_STEP_SUMMARY"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          JOBS: ${{ needs.plan.outputs.jobs }}
          UNPINNED: ${{ needs.plan.outputs.unpinned }}

  bisect:
    needs: [plan, save]
    if: ${{ !cancelled() && needs.plan.outputs.lanes }}
    strategy:
      fail-fast: false
      matrix:
        lane: ${{ fromJSON(needs.plan.outputs.lanes) }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    env:
      ID: ${{ matrix.lane }}
    steps:
      - *checkout
      - *python
      - *install
      - run: harness nightly load --nights 14
        env: *token
      - timeout-minutes: 120
        run: >-
          harness bisect --new --lane "$ID" --markdown "$GITHUB_STEP_SUMMARY"
          --source executorch=https://github.com/pytorch/executorch
      - *pack
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: bisect-${{ matrix.lane }}
          path: ${{ runner.temp }}/archive
          overwrite: true
          retention-days: 7

  save-bisects:
    needs: bisect
    if: ${{ always() && needs.bisect.result != 'skipped' }}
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
          pattern: bisect-*
          path: ${{ runner.temp }}/archives
      - if: always()
        run: harness nightly save "$RUNNER_TEMP/archives" >> "$GITHUB_STEP_SUMMARY"
        env: *token

  publish:
    needs: [save, save-bisects]
    if: ${{ !cancelled() }}
    # One at a time, so that no issue is opened twice. A waiting job that a later one replaces
    # loses nothing, since each starts from the data branch.
    concurrency: nightly-publish
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      issues: write # to open, close and reopen issues
    env:
      # A Pages site can be public even if its repository is not, and it shows the cases' source.
      SITE: ${{ inputs.site || (github.event.repository.visibility == 'public' && 'pages') || 'artifact' }}
    outputs:
      commit: ${{ steps.load.outputs.commit }}
      pages-artifact: ${{ steps.pages.outputs.artifact_id }}
    steps:
      - *checkout
      - *python
      - *install
      - id: load
        run: harness nightly load >> "$GITHUB_OUTPUT"
        env: *token
      - run: harness publish >> "$GITHUB_STEP_SUMMARY"
        env: *token
      - id: report
        if: ${{ !cancelled() && steps.load.outcome == 'success' }}
        run: harness report --out reports --summary "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && steps.report.outcome == 'success' && env.SITE != 'pages' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: site
          path: reports
          overwrite: true
          retention-days: 7
      - id: pages
        if: ${{ !cancelled() && steps.report.outcome == 'success' && env.SITE == 'pages' }}
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: site-${{ github.run_attempt }}
          path: reports

  deploy:
    needs: publish
    if: ${{ !cancelled() && needs.publish.outputs.pages-artifact && needs.publish.outputs.commit }}
    concurrency: nightly-deploy
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      pages: write # to deploy the site
      id-token: write # by which Pages knows where a deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.url }}
    steps:
      - *checkout
      - *python
      - *install
      - id: deploy
        run: harness nightly deploy "$ARTIFACT" "$COMMIT" >> "$GITHUB_OUTPUT"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ARTIFACT: ${{ needs.publish.outputs.pages-artifact }}
          COMMIT: ${{ needs.publish.outputs.commit }}
