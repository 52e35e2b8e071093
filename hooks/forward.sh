#!/bin/sh
# Written by `loopx hooks install`. Runs the hook that git would run if loopx were not installed.
name=${0##*/}
folder=$(git config --type=path --get-all core.hooksPath | sed '\|/loopx/hooks$|d' | tail -n 1)
hook="${folder:-$(git rev-parse --git-common-dir)/hooks}/${name%.before-loopx}"
if [ -x "$hook" ]; then
    exec "$hook" "$@"
fi
