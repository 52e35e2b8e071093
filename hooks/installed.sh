#!/bin/sh
# Written by `loopx hooks install`, which overwrites edits. `loopx hooks uninstall` removes it.
# Your own hook goes beside this file, as @NAME@.before-loopx.
name=@NAME@
python=@PYTHON@
package=@PACKAGE@
theirs="${0%/*}/$name.before-loopx"

ours() {
    # An editor's commit button seldom has the shell's PATH.
    if [ -x "$python" ] && [ -d "$package" ]; then
        exec "$python" -P -c 'from loopx.githooks import main; main()' "$name" "$@"
    elif command -v loopx-hook >/dev/null; then
        exec loopx-hook "$name" "$@"
    fi
    echo "loopx: the $name check could not run, because loopx is no longer where it was installed." >&2
    echo "Install loopx again and run \`loopx hooks install\`." >&2
    echo "Or go without it: delete $0, and give that name to $theirs if there is one." >&2
    exit 4
}

if [ ! -x "$theirs" ] || [ -n "$LOOPX_HOOK_PROBE" ]; then
    ours "$@"
fi

case $name in
pre-push | pre-receive)
    # Input can be read only once. The dot keeps its last newline.
    input=$(cat && echo .) || exit
    # Ours goes first, since theirs may publish: Git LFS uploads content from its pre-push hook.
    printf %s "${input%.}" | ours "$@" || exit
    printf %s "${input%.}" | "$theirs" "$@"
    ;;
*)
    # Theirs goes first, since it may change what is staged, or the message.
    "$theirs" "$@" || exit
    ours "$@"
    ;;
esac
