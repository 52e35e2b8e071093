# Copy this to .github/workflows/ on the default branch, and set the repository variable LOOPX_SOURCE
# to where pip gets loopx-git, such as git+https://HOST/OWNER/REPO@COMMIT.
# GitHub blocks its event in a public repository, so use loopx-state-public.yml there.
name: LoopX state

# The state branch has no workflows, so only this event reaches its pull requests.
# It is privileged: the head is fetched as data, and nothing from it is checked out or run.
on:
  pull_request_target:
    branches: [loopx/state]

permissions:
  contents: read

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
      - name: Judge the change
        env:
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          git fetch --no-tags origin "$HEAD"
          loopx check --base origin/loopx/state --head "$HEAD"
