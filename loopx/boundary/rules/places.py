"""Home folders and internal hosts."""

from __future__ import annotations

from loopx.boundary.rules import Rule
from loopx.boundary.rules.values import ALNUM, DIGITS, LETTERS, run_before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found

# Folders that name nobody: stand-ins, then those of systems, CI and containers, then common pages of a site.
_GENERIC_NAMES = frozenset(
    b"""
    user users username user_name user-name usr name me you myuser myname myusername my_user my-user
    my_name someone somebody someuser some_user foo bar baz foobar asdf tests httpd x xx xxx xxxx u test
    testuser test_user example exampleuser demo path to login account current currentuser whoami home
    project projects shared public default guest all administrator admin containeradministrator
    containeruser linuxbrew root runner runneradmin runner~1 admini~1 circleci travis appveyor jenkins
    gitlab-runner buildkite-agent vsts vssadministrator distiller build builder ci docs vscode codespace
    node app appuser nonroot jovyan gitpod coder ubuntu debian centos ec2-user cloud-user azureuser
    vagrant docker git www www-data web_user pyodide site agent hadoop pwuser jupyter local samba
    sandbox index about dashboard settings profile feed page pages list search new create edit delete
    details components views assets images static api contact privacy error news welcome
    """.split()
)
_GENERIC_IN_CHINESE = tuple(
    word.encode()
    for word in (
        "用户",
        "你的",
        "您的",
        "我的",
        "使用者",
        "某",
        "目录",
        "目錄",
        "文件",
        "路径",
        "分区",
        "下",
        "中的",
        "里",
    )
)
_FILE_ENDINGS = tuple(
    b".html .htm .js .jsx .ts .tsx .vue .css .py .php .json .md .txt "
    b".png .jpg .svg .xml .jar .key .pem .aspx .cshtml".split()
)
# What may come straight before a home folder; anything else makes it part of a longer path or a URL.
_MOUNTS = tuple(
    b"/var /data /nfs /net /usr /export /mnt /Volumes/Data /host_mnt "
    b"//localhost //file /@fs ... -I -L -v".split()
)
# After one of these, a path is a route of a web application.
_ROUTE_MARKS = tuple(
    b"href=|to=|action=|route(|Route(|.get(|.post(|navigate(|redirect(|GET |POST |PUT |PATCH |DELETE ".split(
        b"|"
    )
)
_SLASH = r"(?:\\{0,4}/|\\{1,8}|%2[Ff]|%5[Cc])"
# Chinese prose has no spaces, so with no slash after it, a name in such a script is at most four characters.
_USER = (
    rf"(?:(?:\w[\w.@~-]{{0,40}}+ (?=[A-Z]))??[\w\x80-\xff][\w.@~\x80-\xff-]{{0,40}}+(?={_SLASH})"
    r"|\w(?:[\w.@-]{0,40}\w)?"
    rf"|(?:(?>(?:[\xc3-\xdf][\x80-\xbf]|\w){{2,32}})|(?>(?:[\xe4-\xed][\x80-\xbf]{{2}}){{2,4}}))"
    rf"(?![\w\xe4-\xed]))"
)


def _names_someone(found: Found) -> bool:
    """Whether the folder's name is a person's, and not a placeholder, a service account or a file."""
    name = found[2].lower().rstrip(DIGITS)
    if (
        name in _GENERIC_NAMES
        or name.partition(b" ")[0] in _GENERIC_NAMES
        or not name
        or name.endswith(_FILE_ENDINGS)
    ):
        return False
    stand_in = name.startswith((b"your", b"__", *_GENERIC_IN_CHINESE)) or b"example" in name
    return not stand_in and not (found[2].isupper() and b"_" in name)


def _is_home(found: Found) -> bool:
    """Whether the match is someone's home folder, and not a URL route or the middle of another path."""
    data, start = found.string, found.start(1)
    if not _starts_path(data, start):
        return False
    lead = data[max(0, start - 16) : start].rstrip(b"\"'`")
    return not lead.endswith(_ROUTE_MARKS) and _names_someone(found)


def _starts_path(data: bytes, start: int) -> bool:
    """Whether nothing comes before `start` in its path, except a drive or a mount point."""
    path = run_before(data, start, ALNUM + b"/\\._-~$})*@:", 128)
    before = path.rpartition(b":")[2].replace(b"\\/", b"/").rstrip(b"\\")
    if b"wsl" in before.lower():
        return True
    # An escaped newline or tab ends the text before the path.
    before = before.rpartition(b"\\n")[2].rpartition(b"\\t")[2]
    if not before.strip(b"/*_@-") or before.endswith(_MOUNTS):
        return True
    # The colon of a drive in a URL, or the volume "Macintosh HD".
    if data.endswith((b"%3A", b"%3a", b" HD"), 0, start):
        return True
    is_drive = before[-2:-1] == b"/" and before[:-2] in (b"", b"//", b"/mnt", b"///mnt", b"/cygdrive")
    is_colour_code = before[:1].isdigit() and before.endswith(b"m")
    return is_drive or is_colour_code


# These are the same on every machine that has them, so they give nothing away.
_WELL_KNOWN = (
    b".docker.internal", b".containers.internal", b".minikube.internal", b".lima.internal", b".orb.internal",
    b".k3d.internal", b"metadata.google.internal", b"kubernetes.default.svc.cluster.local",
    b"100.100.100.200", b"[fd00:ec2::254]", b"[fd00:ec2::23]", b"10.0.2.2", b"172.17.0.1", b".0.0",
)  # fmt: skip
_STAND_INS = frozenset(b"example foo bar test host hostname myhost localhost your my domain xxx".split())
_TOP_LEVEL_DOMAINS = frozenset(
    b"com net org io co ai dev cloud tech cn de uk fr jp us eu arpa consul localdomain intra".split()
)
_SOURCE_ENDINGS = tuple(
    b".java .kt .scala .cs .go .rs .rb .c .h .cpp .sh .yaml .yml .toml .conf .log".split()
)
_BYTE = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_PRIVATE_ADDRESS = (
    rf"(?:10\.{_BYTE}|192\.168|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))"
    rf"\.{_BYTE}\.{_BYTE}"
    r"|\[f[cd][0-9a-f]{2}:[0-9a-f:]{2,40}\]"
)
_INTERNAL_NAME = (
    r"(?:[a-z0-9][a-z0-9_-]{0,62}+\.){1,8}?"
    r"(?:internal|intranet|intra|corp|lan|local|localdomain|private|home|home\.arpa|ts\.net|consul"
    r"|(?:internal|intranet|intra|int|corp)(?:\.[a-z0-9-]{2,63}+){2,3})"
    r"|(?:intranet|internal|corp)(?:\.[a-z0-9-]{2,63}+){2,3}"
    # A name of one word may be a container's, unless it says which stage it serves.
    r"|(?:[a-z0-9]{1,24}+-){1,4}?(?:prod|prd|staging|stg|uat|corp)\d{0,3}+(?>(?:-[a-z0-9]{1,24}+){0,3})(?=[:/])"
    # The names that AWS gives to what only a private network can reach.
    r"|(?:internal|vpce)-[a-z0-9-]{1,63}+(?:\.[a-z0-9-]{2,63}+){1,3}?\.(?:elb|vpce)\.amazonaws\.com(?:\.cn)?"
)
_HOST = rf"(?i:({_PRIVATE_ADDRESS}|{_INTERNAL_NAME}))(?![\w-]|\.\w)"


def _is_internal(found: Found) -> bool:
    """Whether the host is particular to one network, and not a placeholder or a well-known name."""
    host = found[1].lower()
    labels = host.split(b".")
    stand_in = (
        b"example" in labels
        or host.startswith((b"your-", b"my-"))
        or _STAND_INS.issuperset(labels[:-1] or labels)
    )
    return not stand_in and not host.endswith(_WELL_KNOWN)


def _is_internal_service(found: Found) -> bool:
    """Whether `NAME:NUMBER` is a host and a port. Stack traces and grep write a place in code that way."""
    name, port = found[1].lower(), found[2]
    last_label = name.rpartition(b".")[2]
    if last_label == b"local":  # as in `.env.local:12`
        plausible = len(port) >= 4
    elif b".corp." in b"." + name:
        plausible = not name.endswith((*_FILE_ENDINGS, *_SOURCE_ENDINGS))
    else:
        plausible = last_label in _TOP_LEVEL_DOMAINS
    return plausible and _is_internal(found)


RULES = [
    Rule(
        "windows-home", "local_path",
        [f":{slash}{users}" for slash in ("\\", "\\" * 2, "\\" * 4, "/") for users in ("Users", "users")],
        rf"(?:[A-Za-z\\]*\\)??[A-Za-z]??([A-Za-z]\\?:{_SLASH}(?i:users){_SLASH}({_USER}))",
        "C:\\Users\\<l7>\\src", _names_someone, LETTERS + b"\\",
    ),
    Rule(
        "home-path", "local_path",
        ["/home/", "/Users/", "/c/users/", "\\/home\\", "\\/Users\\", "\\home\\",
         "%2Fhome%2F", "%2FUsers%2F", "%5CUsers%5C"],
        rf"(?:/c(?=/u))?({_SLASH}(?:home|[Uu]sers){_SLASH}({_USER}))",
        "/home/<l7>/src", _is_home,
    ),
    # Agents name their folders after the project's path, with dashes for slashes.
    Rule(
        "flattened-home", "local_path", ["/-Users-", "/-home-", "/--Users-", "/--home-"],
        r"/(--?(?:Users|home)-([\w.]{1,40}))-", "~/.claude/projects/-Users-<l7>-src", _names_someone,
    ),
    Rule(
        "internal-url", "private_host", ["://", ":\\/\\/", "%3A%2F%2F"],
        r"""(?:://|:\\/\\/|%3A%2F%2F)"""
        r"""(?:(?:[^\s/@"']{1,300}+|[^\s/@"']{0,99}\[redacted credential\])@)?""" + _HOST,
        "https://<l7>.corp/wiki", _is_internal,
    ),
    Rule(
        "internal-ssh", "private_host", ["git@", "ssh ", "scp ", "rsync "],
        r"(?:git|(?:ssh|scp|rsync) [^\n@]{1,120}+)@" + _HOST, "git@<l7>.internal:team/app.git", _is_internal,
    ),
    Rule(
        "internal-service", "private_host",
        [".internal:", ".corp:", ".lan:", ".intranet:", ".cluster.local:"],
        _HOST + r":\d{2,5}(?![\w.:]\w)", "<l7>.prod.internal:5432", _is_internal, ALNUM + b".-",
    ),
    Rule(
        "internal-host", "private_host",
        ["corp.", "CORP.", ".internal.", "intranet.", ".intra.", ".intra:", ".local:", ".localdomain:",
         ".ts.net:", ".consul:", ".home.arpa:"],
        r"(?<![\w.-])(?i:((?:[a-z0-9][a-z0-9-]{0,62}+\.){0,8}?"
        r"(?:(?:corp|internal|intranet|intra)(?:\.[a-z0-9-]{2,63}+){1,4}"
        r"|(?<=\.)(?:intra|local|localdomain|ts\.net|consul|home\.arpa)))):(\d{2,5})(?!\w|[.:]\d)",
        "<l7>.corp.<>acme.com:8443", _is_internal_service, ALNUM + b".-",
    ),
    Rule(
        "internal-address", "private_host", ["10.", "172.", "192.168."],
        rf"(?<![\w./])({_PRIVATE_ADDRESS}):\d{{2,5}}/", "curl 10.1.<d1>.7:8080/health", _is_internal,
    ),
]  # fmt: skip
