#!/bin/sh
# Written by `loopx hooks install`. Runs the hook that git would run if loopx were not installed.
name=${0##*/}
folder=$(git config --type=path --get-all core.hooksPath | sed '\|/loopx/hooks$|d' | tail -n 1)
hook="${folder:-$(git rev-parse --git-common-dir)/hooks}/${name%.before-loopx}"
if [ ! -x "$hook" ]; then
    exit 0
fi
# When its config has changed, lefthook writes its hooks over ours. It may where our rc file puts them back.
if grep -qs '^call_lefthook run' "$hook" && ! grep -qs loopx/lefthook.rc lefthook-local.yml; then
    exec "$hook" --no-auto-install "$@"
fi
exec "$hook" "$@"
