name: benchrun
description: Gate on the performance of an LLM inference server, against a history of its runs
inputs:
  path:
    description: The scenario file or folder
    default: scenarios
  target:
    description: The target of benchrun.toml
  tag:
    description: Run only the scenarios with this tag
  args:
    description: More arguments of `benchrun run`, one on each line, as in `--set=peak=10`
  history:
    description: A bucket URL or a lasting folder. By default the history is kept in the Actions cache
  testbed:
    description: Names the cached history and the artifact, where a repository has several
    default: default
  start-history:
    description: Skip the assertions whose baseline is not there yet. Only in a manual run on the default branch
    default: "false"
  accept:
    description: First make the newest recorded run the new normal. Only in a manual run on the default branch
    default: "false"
  out:
    description: The folder for the results
    default: benchrun-results/ci
outputs:
  exit-code:
    description: 0 passed, 1 failed, 2 bad input, 3 could not run, 4 inconclusive
    value: ${{ steps.gate.outputs.exit-code }}
runs:
  using: composite
  # Inputs reach the scripts as variables, and never as a part of their text.
  steps:
    - name: Install benchrun
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/deploy/action/install"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
    - name: Clear the history of an earlier job
      if: inputs.history == ''
      shell: bash
      run: rm -rf .benchrun-history
    - name: Restore the history
      if: inputs.history == ''
      uses: actions/cache/restore@v4
      with:
        path: .benchrun-history
        key: benchrun/${{ inputs.testbed }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: benchrun/${{ inputs.testbed }}/
    - name: Run the scenarios
      id: gate
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/deploy/action/gate"
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_START_HISTORY: ${{ inputs.start-history }}
        INPUT_ACCEPT: ${{ inputs.accept }}
        INPUT_OUT: ${{ inputs.out }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
    - name: Save the history
      if: always() && inputs.history == '' && steps.gate.outputs.recorded == 'true'
      uses: actions/cache/save@v4
      with:
        path: .benchrun-history
        key: benchrun/${{ inputs.testbed }}/${{ github.run_id }}-${{ github.run_attempt }}
    - name: Keep the results
      if: always()
      uses: actions/upload-artifact@v4
      with:
        name: benchrun-${{ inputs.testbed }}
        path: ${{ inputs.out }}
        if-no-files-found: ignore
        overwrite: true
