# For a public repository, where GitHub blocks the event that loopx-state.yml needs.
# Copy this to .github/workflows/ on the default branch, and set the repository variable LOOPX_SOURCE
# to where pip gets loopx-git, such as git+https://HOST/OWNER/REPO@COMMIT.
name: LoopX state

# It gives each open pull request into the state branch the status "LoopX state".
# A head is fetched as data, and nothing from it is checked out or run.
on:
  schedule:
    - cron: "7,22,37,52 * * * *"
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: read
  statuses: write

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install loopx
        env:
          SOURCE: ${{ vars.LOOPX_SOURCE }}
        run: pipx install "loopx-git @ ${SOURCE:?set the repository variable LOOPX_SOURCE}"
      - name: Judge the changes
        env:
          GH_TOKEN: ${{ github.token }}
        # A commit can have only 1,000 statuses of a name, so a verdict is not repeated.
        run: |
          api="repos/$GITHUB_REPOSITORY"
          heads=$(gh api --paginate "$api/pulls?base=loopx/state" --jq '.[].head.sha')
          for head in $heads; do
            git fetch --no-tags origin "$head"
            verdict=success
            loopx check --base origin/loopx/state --head "$head" || verdict=failure
            last=$(gh api "$api/commits/$head/status" --jq '.statuses[] | select(.context == "LoopX state").state')
            if [ "$verdict" != "$last" ]; then
              gh api --silent "$api/statuses/$head" -f state="$verdict" -f context="LoopX state" \
                -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
            fi
          done
