"""What we ask of GitHub's GraphQL API."""

import json
from collections.abc import Iterable

_ACTOR = "{ __typename login }"


def _checks(paging: str) -> str:
    return f"""
    commits(last: 1) {{ nodes {{ commit {{ statusCheckRollup {{ contexts({paging}) {{
      pageInfo {{ hasNextPage endCursor }}
      nodes {{
        ... on StatusContext {{ context state description targetUrl }}
        ... on CheckRun {{
          databaseId name conclusion title detailsUrl
          checkSuite {{ workflowRun {{ event workflow {{ name }} }} }}
        }}
      }}
    }} }} }} }} }}"""


def _query(selection: str, variables: str = "", beside: str = "") -> str:
    return f"""
    query($owner: String!, $name: String! {variables}) {{
      {beside} repository(owner: $owner, name: $name) {{ {selection} }}
    }}"""


def standings(pulls: Iterable[tuple[str, int]]) -> str:
    """For pairs of a repository's path and a number. The answers are named by their places: `r0`, `r1`."""
    selections = []
    for place, (path, number) in enumerate(pulls):
        owner, _, name = path.partition("/")
        repository = f"repository(owner: {json.dumps(owner)}, name: {json.dumps(name)})"
        selections.append(
            f"r{place}: {repository} {{ item: pullRequest(number: {number:d}) {{ ...standing }} }}"
        )
    return f"""query {{ {" ".join(selections)} }}
    fragment standing on PullRequest {{
      number title body url state isDraft author {_ACTOR} baseRefName headRefName headRefOid
      isCrossRepository updatedAt mergedAt mergeCommit {{ oid }} mergeable mergeStateStatus reviewDecision
      latestOpinionatedReviews(first: 100, writersOnly: true) {{ nodes {{ state }} }}
      {_checks("first: 100")}
    }}"""


VIEWER = _query("id", beside="viewer { login }")
MORE_CHECKS = _query(
    f"item: pullRequest(number: $number) {{ {_checks('first: 100, after: $after')} }}",
    "$number: Int! $after: String!",
)
MERGE_STATE = _query(
    "mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed "
    "item: pullRequest(number: $number) { mergeStateStatus }",
    "$number: Int!",
)
# If the label is not among the last hundred events, it counts as applied by nobody.
HISTORY = _query(
    f"""item: issue(number: $number) {{
      author {_ACTOR} createdAt editor {_ACTOR} lastEditedAt
      userContentEdits(first: 100) {{ nodes {{ editor {_ACTOR} editedAt }} }}
      timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) {{ nodes {{
        ... on LabeledEvent {{ actor {_ACTOR} createdAt label {{ name }} }}
        ... on RenamedTitleEvent {{ actor {_ACTOR} createdAt }}
      }} }}
    }}""",
    "$number: Int!",
)
