- id: loopx-scan
  name: loopx scan
  description: Stops credentials, home paths, private hosts, transcripts and private terms in files.
  entry: loopx-hook files
  language: python
  types: []
  types_or: [file, symlink]
  require_serial: true
  stages: [pre-commit, manual]
  minimum_pre_commit_version: "3.2.0"

- id: loopx-message
  name: loopx scan (message)
  description: The same scan, of the commit message.
  entry: loopx-hook commit-msg
  language: python
  always_run: true
  stages: [commit-msg]
  minimum_pre_commit_version: "3.2.0"

- id: loopx-push
  name: loopx scan (push)
  description: Scans the commits of the first ref pushed. `loopx hooks install` guards every ref.
  entry: loopx-hook pre-push
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-push]
  minimum_pre_commit_version: "3.2.0"
