#!/bin/sh
# Written by `loopx hooks install`. Does nothing in a clone where that has not been run.
hook="$(git rev-parse --git-common-dir)/loopx/lefthook/@NAME@"
if [ -x "$hook" ]; then
    exec "$hook" "$@"
fi
