# These run the tools of the active development environment, so they match CI.
default_install_hook_types: [pre-commit, commit-msg]
default_stages: [pre-commit]
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^loopx/.*\.py$
        pass_filenames: false
      - id: loopx-scan
        name: loopx scan
        entry: loopx-hook files
        language: system
        types: []
        types_or: [file, symlink]
        require_serial: true
      - id: loopx-message
        name: loopx scan (message)
        entry: loopx-hook commit-msg
        language: system
        stages: [commit-msg]
