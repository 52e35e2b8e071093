# Works on one goal on a schedule. Copy this to .github/workflows/ on the default branch, and set:
#   the variable LOOPX_SOURCE      where pip gets loopx-git, such as git+https://HOST/OWNER/REPO@COMMIT
#   the secret ANTHROPIC_API_KEY   or your own host's key, in the step "Run"
#   the secret LOOPX_STATE_URL     only if the state has a repository of its own: its URL, with a token
#   the secret LOOPX_FORGE_TOKEN   only to follow issues and pull requests: a token that may write them and
#                                  the code. The job's own will not do, since its pushes start no checks.
#   the secret LOOPX_NOTIFY_URL    optional: where questions are sent
name: LoopX run

on:
  schedule:
    - cron: "17 */6 * * *"
  workflow_dispatch:

env:
  LOOPX_GOAL_ID: my-goal
  HOST: claude # leave it empty for each agent's stored host
  MAX_USD: "5" # for each job; the goal's --quota-usd bounds them all
  CLONE_NAME: ci # each job goes on from the last of this name, so no other workflow may use it

concurrency:
  group: loopx-run
  cancel-in-progress: false

permissions:
  contents: write

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          token: ${{ secrets.LOOPX_FORGE_TOKEN || github.token }}
      - name: Install loopx
        env:
          SOURCE: ${{ vars.LOOPX_SOURCE }}
        run: pipx install "loopx-git @ ${SOURCE:?set the repository variable LOOPX_SOURCE}"
      - name: Install the host
        run: |
          sudo apt-get update -q && sudo apt-get install -qy bubblewrap socat
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0  # for the host's sandbox
          npm install --global @anthropic-ai/claude-code
      - name: Join the project
        env:
          STATE_URL: ${{ secrets.LOOPX_STATE_URL }}
          NOTIFY_URL: ${{ secrets.LOOPX_NOTIFY_URL }}
        run: |
          git config --global user.name "github-actions[bot]"
          git config --global user.email "41898282+github-actions[bot]@users.noreply.github.com"
          loopx init --state "${STATE_URL:-origin}" --code origin --clone-name "$CLONE_NAME"
          loopx trust --yes >/dev/null
          if [ -n "$NOTIFY_URL" ]; then printenv NOTIFY_URL | loopx notify add - --new-only; fi
      - name: Run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ secrets.LOOPX_FORGE_TOKEN }}
          STATE_IS_PRIVATE: ${{ secrets.LOOPX_STATE_URL != '' }}
        # With exec, a cancelled job's signal reaches loopx, which saves its turns.
        run: |
          if [ "$STATE_IS_PRIVATE" = true ]; then exec >/dev/null; fi  # more people may read this log
          exec loopx run ${HOST:+--host "$HOST"} --max-usd "$MAX_USD" --until 4h --until-idle
      - name: Push what is left
        if: always()
        run: loopx sync >/dev/null
