"""Credentials that their issuers mark with a prefix."""

from loopx.boundary.rules import Rule

RULES = [
    Rule("github-token", "credential", ["ghp_"], r"ghp_[A-Za-z0-9]{36,}", "ghp_<a36>"),
    Rule("aws-access-key", "credential", ["AKIA"], r"AKIA[A-Z0-9]{16}", "AKIA<B16>"),
    Rule("sk-key", "credential", ["sk-"], r"(?<!\w)sk-[\w-]{32,}", "sk-<a48>"),
    Rule("home-path", "local_path", ["/home/", "/Users/"], r"/\w{4,5}/\w+", "/home/<l6>/x"),
]
