"""Getting git to call LoopX without displacing anyone else's hooks.

Every git runs the hooks folder, so our script goes there, and runs after the user's own hook: by `chain`
in the clone's own folder, or by `forward` in front of a folder that is not ours to change. Another tool
can displace that script. Git 2.54 and later then still scan, through the hook that `config` names, and
`upkeep` puts the script back at the next write.

Every write imports `upkeep`, so this file imports nothing.
"""
