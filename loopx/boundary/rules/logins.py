"""Credentials known by their place in a URL, a header or a command."""

from __future__ import annotations

from loopx.boundary.rules import Rule
from loopx.boundary.rules.values import (
    NAME,
    TOKEN,
    decoded,
    holds_secret,
    is_jwt,
    is_password,
    is_random,
    is_secret,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found


def _holds_password(found: Found) -> bool:
    return is_password(found[1])


def _is_url_password(found: Found) -> bool:
    user = found[0].removeprefix(b"://").partition(b":")[0]
    password = found[1]
    if b"%" in password:
        from urllib.parse import unquote_to_bytes

        password = unquote_to_bytes(password)
    host = found.string[found.end() : found.end() + 64].partition(b"/")[0].partition(b":")[0]
    if password == user or (b"example" in host and password.isalpha() and not is_random(password)):
        return False
    return is_password(password) and not (len(password) < 6 and password.isalnum())


def _is_header_token(found: Found) -> bool:
    # A Basic login and a JWT each have a rule of their own, which knows their placeholders.
    is_login = b"asic " in found[0] and decoded(found[1]).isascii()
    return not is_login and not is_jwt(found[1]) and is_secret(found[1])


def _encodes_login(found: Found) -> bool:
    """Whether the value is `user:password` in base64. "open sesame" is the example in the Basic auth RFC."""
    user, _, password = decoded(found[1]).partition(b":")
    text = user + password
    readable = text.isascii() and text.decode().isprintable()
    return readable and len(password) > 3 and password not in (user, b"open sesame") and is_password(password)


RULES = [
    Rule(
        "url-password", "credential", ["://"],
        r"""://[^\s/:@"'<>]{0,128}+:(?!\d{1,5}[?;,])([^\s/"'<>`]{4,200})@(?=[\w\[$<{])""",
        "postgres://app:<a16>@db.acme.io/shop", _is_url_password,
    ),
    Rule(
        "dsn-password", "credential", ["@tcp("], r"\w{1,64}:([^\s@]{6,100})@tcp\(",
        "app:<a14><>@tcp(db:3306)/shop", _holds_password, NAME + b":!#%^&*+",
    ),
    Rule(
        "login-pair", "credential", ["auth=(", "auth = (", "BasicAuth("],
        r"""\w{4,9} ?=? ?\(["'][^"']{1,64}["'], ?["']([^\s"']{8,200})["']""",
        'auth=("ci", "<a14>")', _holds_password,
    ),
    Rule(
        "url-token", "credential", ["://"], r"://([\w-]{32,200}+)(?::x-oauth-basic|:)?@(?!\S{0,40}sentry)",
        "https://<h40>@git.acme.io/shop.git", holds_secret,
    ),
    Rule(
        "basic-auth", "credential", ["Basic ", "basic ", '"auth"', "_auth", "auth:"],
        r"""(?:[Bb]asic |"auth": ?"|_auth ?= ?"?|auth: "?)([A-Za-z0-9+/]{10,2000}={0,2})""",
        "Authorization: Basic YXBw<>OnE3V3o0a1J0OXg=", _encodes_login,
    ),
    Rule(
        "auth-header", "credential", ["Bearer ", "bearer ", "BEARER ", "uthorization"],
        r"""(?:(?i:bearer)|(?<![A-Za-z]A)uthorization\\?["']?[:=,] ?\\?["']?(?:\w{3,10} )?) ?"""
        rf"(?!AWS4-)(?:\d{{1,9}}\|)?({TOKEN})",
        "Authorization: Bearer <a40>", _is_header_token,
    ),
    Rule(
        "session-cookie", "credential", ["Cookie:", "cookie:"],
        r"[Cc]ookie:[^\n:]{0,400}?(?i:sess|sid|auth)[\w.-]{0,20}=([\w%+/.-]{20,})",
        "Cookie: theme=dark; sessionid=<n32>", holds_secret,
    ),
    Rule(
        "config-password", "credential", ["requirepass ", "masterauth ", "rootpw ", "bindpw "],
        r"""\w{6,11} ["']?([^\s"'`<]{8,200}+)""", "requirepass <a20>", holds_secret,
    ),
    Rule(
        "piped-password", "credential", ["--password-stdin", "--with-token", "sudo -S", "passwd --stdin"],
        r"""[^\n]{0,128}?(?:echo(?: -n)?|printf(?: ["']?%s["']?)?) ["']?([^\s"'`|]{6,128}+)["']? ?\|"""
        r"[^\n|]{0,128}?(?:--password-stdin|--with-token|sudo -S|passwd --stdin)",
        "echo <a14> | docker login -u ci --password-stdin", _holds_password, bytes(range(32, 127)),
    ),
    Rule(
        "command-password", "credential",
        ["curl ", "mysql", "sshpass ", "redis-cli ", "docker login ", "IDENTIFIED BY "],
        r"""(?:curl (?:[^\n]{0,300}? )?(?:-u ?|--user[ =])["']?[^\s:]{0,100}:"""
        r"|(?:mysql\w{0,5} (?:[^\n]{0,200}? )?|sshpass[ ])-p|sshpass[ ]-p |redis-cli (?:[^\n]{0,200}? )?-a "
        r"""|docker login (?:[^\n]{0,200}? )?-p |IDENTIFIED BY (?=['"]))["']?([^\s"'`]{6,200})""",
        "mysql -u app -p<a14> shop", _holds_password,
    ),
]  # fmt: skip
