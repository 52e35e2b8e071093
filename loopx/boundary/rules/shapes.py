"""Credentials known by their structure: keys, signed tokens, webhooks, and tokens marked in the middle."""
# ruff: noqa: E501

from __future__ import annotations

from loopx.boundary.rules import OPENS, Rule
from loopx.boundary.rules.values import (
    ALNUM,
    DIGITS,
    decoded,
    holds_secret,
    is_filler,
    is_mixed,
    is_random,
    is_secret,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from loopx.boundary.rules import Found

_HEX = DIGITS + b"abcdef"
_URL_SAFE = ALNUM + b"_-"


def _is_signed_jwt(found: Found) -> bool:
    """Whether the JWT has a real signature. "John Doe" is the subject of the usual example token."""
    claims = decoded(found[1].split(b".")[1])
    return b'"John Doe"' not in claims and is_secret(found[1].rpartition(b".")[2])


def _has_key_material(found: Found) -> bool:
    return is_random(found[2])


def _is_private_key(found: Found) -> bool:
    """Whether key material follows the header."""
    # Manuals shorten a key to its first line. In a long key, which starts "MII", that line holds no secret.
    ends = b"END " in found.string[found.end(2) : found.end(2) + 24]
    abridged = ends and found[2].startswith(b"MII") and len(found[2]) <= 76
    return not abridged and _has_key_material(found)


def _encodes_private_key(found: Found) -> bool:
    return b"PRIVATE KEY" in decoded(found[1][:64])


def _in_web_key(found: Found) -> bool:
    around = found.string[max(0, found.start() - 1000) : found.end() + 1000]
    return b"kty" in around and is_secret(found[1])


def _is_discord_token(found: Found) -> bool:
    return not is_filler(found[1]) and is_random(found[1][-27:])


def _is_prefixed_token(found: Found) -> bool:
    """Whether the value is a token. Ids have the same form, but are in one case or have a public prefix."""
    return is_mixed(found[2]) and is_secret(found[2]) and not found[1].startswith((b"pk_", b"pub", b"cs_"))


def _shape(
    name: str,
    anchors: str,
    pattern: str,
    example: str,
    back: bytes = b"",
    check: Callable[[Found], bool] = holds_secret,
) -> Rule:
    """A credential rule. `anchors` are separated by commas."""
    return Rule(name, "credential", anchors.split(","), pattern, example, check, back)


def _webhook(name: str, anchors: str, example: str) -> Rule:
    """A rule for a webhook URL. Whoever has the URL can use it, so the end of its path is the secret."""
    prefixes = anchors.replace(".", r"\.").replace("?", r"\?").replace(",", "|")
    pattern = rf"(?:{prefixes})([\w/@-]{{20,}})"
    return _shape(name, anchors, pattern, f"https://{anchors.split(',')[0]}{example}")


# fmt: off
RULES = [
    # A header alone is code that handles keys. The match runs to the footer, or to the end of a partial paste.
    _shape(
        "private-key", "-----BEGIN ,---- BEGIN ",
        r"(----[- ]BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?[- ]----"
        r"(?:[^-]|-(?!---)){0,240}?([A-Za-z0-9+/]{40,100})"
        r"(?:(?:[^-]{0,16000}+-){1,4}?---[- ]END [A-Z0-9 ]{10,45}-{4,5}"
        r"|[A-Za-z0-9+/=]*(?:(?:\s|\\[rn]){1,24}[A-Za-z0-9+/=]{16,}){0,400}))",
        "-----BEGIN RSA PRIVATE KEY-----\n<b64>\n<b64>\n-----END RSA PRIVATE KEY-----", check=_is_private_key,
    ),
    _shape(
        "encoded-private-key", "LS0tLS1CRUdJTi", r"(LS0tLS1CRUdJTi[A-Za-z0-9+/]{100,}=*)",
        "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0t<b200>", check=_encodes_private_key,
    ),
    _shape(
        "putty-private-key", "Private-Lines: ", r"Private-Lines: \d{1,3}\s{1,2}((?:[A-Za-z0-9+/=]{16,}\s{0,2}){1,99})",
        "Private-Lines: 1\n<b48>",
    ),
    _shape(
        "json-web-key", '"d":,"k":,"d\\":', r'"[dk]\\?": ?\\?"([\w-]{42,1400}+)\\?"', '{"kty":"EC","d":"<u43>"}',
        check=_in_web_key,
    ),
    _shape(
        "jwt", "eyJ", OPENS + r"(?<![\w-]{8}[_-])(eyJ[\w-]{10,8000}+\.[\w-]{10,32000}+\.[\w-]{20,})",
        "eyJ<u30>.eyJ<u60>.<u43>", check=_is_signed_jwt,
    ),
    _shape(
        "aws-secret-key", "AKIA,ASIA", r"A[KS]IA[A-Z0-9]{16}[\s,:;|/'\"`]{1,8}([A-Za-z0-9+/]{40})(?![\w+/])",
        "AKIA<>0000000000000000,<b40>",
    ),
    _shape(
        "azure-client-secret", "7Q~,8Q~", r"[\w.~-]{0,8}?([\w.~-]{3}[78]Q~[\w.~-]{30,})", "<a3>8Q~<u34>",
        _URL_SAFE + b".~",
    ),
    _shape("azure-key", "JQQJ99", r"([A-Za-z0-9+/]{40,60}JQQJ99[A-Za-z0-9+/]{24,}=*)", "<a52>JQQJ99<a26>", ALNUM + b"+/"),
    _shape(
        "signed-url", "&sig=,?sig=,&amp;sig=,X-Amz-Signature=,X-Goog-Signature=",
        r"[\w&?;-]{4,16}=([\w%+/-]{40,}=*)", "https://a.blob.core.windows.net/c?sv=2024&sig=<a43>%3D",
    ),
    _shape("terraform-token", ".atlasv1.", r"(\w{14,16}\.atlasv1\.[\w-]{50,})", "<a14>.atlasv1.<a67>", ALNUM),
    _shape("mailchimp-key", "-us", r"([0-9a-f]{32}-us\d\d?)\b", "<h32>-us14", _HEX),
    _shape("telegram-bot-token", ":AA", r"(\d{7,12}:AA[\w-]{30,})", "<d10>:AA<u33>", DIGITS),
    # The first part is the bot's id in base64, and ids now start with 1. Older ones are found by the second part.
    _shape(
        "discord-bot-token", ".G,.X,.Y,.Z,MTA,MTE,MTI,MTM,MTQ,MTU,MTY,MTc,MTg,MTk",
        r"\w{0,2}?([MNO][A-Za-z0-9]{22,27}\.[\w-]{6}\.[\w-]{27,})",
        "MT<a24>.G<u5>.<u38>", ALNUM, _is_discord_token,
    ),
    _shape("sentry-dsn-secret", "@sentry.io", r"[0-9a-f]{32}:([0-9a-f]{32})@", "<h32>:<h32>@sentry.io/1", _HEX + b":"),
    _webhook("slack-webhook", "hooks.slack.com/services/,hooks.slack.com/workflows/,hooks.slack.com/triggers/",
             "T<B10>/B<B10>/<a24>"),
    _webhook("discord-webhook", "discord.com/api/webhooks/,discordapp.com/api/webhooks/", "<d19>/<u68>"),
    _webhook("teams-webhook", "webhook.office.com/webhookb2/,outlook.office.com/webhook/",
             "<uuid>@<uuid>/IncomingWebhook/<h32>/<uuid>"),
    _webhook("feishu-webhook", "feishu.cn/open-apis/bot/v2/hook/,larksuite.com/open-apis/bot/v2/hook/", "<uuid>"),
    _webhook("dingtalk-webhook", "dingtalk.com/robot/send?access_token=", "<h64>"),
    _webhook("wecom-webhook", "weixin.qq.com/cgi-bin/webhook/send?key=", "<uuid>"),
    _webhook("zapier-webhook", "hooks.zapier.com/hooks/catch/", "<d8>/<n14>"),
    _webhook("automation-webhook", "hc-ping.com/,/with/key/,hook.eu1.make.com/,hook.eu2.make.com/,hook.us1.make.com/", "<a32>"),
    _webhook("push-webhook", "sctapi.ftqq.com/,sc.ftqq.com/,api.day.app/", "<a24>"),
    _webhook("deploy-hook", "vercel.com/v1/integrations/deploy/,netlify.com/build_hooks/,/pages/webhooks/deploy_hooks/",
             "prj_<a28>/<a10>"),
    _webhook("rpc-url", "infura.io/v3/,infura.io/ws/v3/,.g.alchemy.com/v2/,alchemyapi.io/v2/,.quiknode.pro/", "<h32>"),
    # Most new issuers follow one convention, NAME_KIND_RANDOM, which covers those that have no rule yet.
    _shape(
        "prefixed-token", "_live_,_prod_,_pat_,_oat_,_sk_,_api_,_key_,_tok_,_token_",
        r"[a-z]??" + OPENS + r"([a-z]{2,12}_(?:live|prod|pat|oat|sk|api|key|tok|token)_([A-Za-z0-9]{20,}+)[\w-]*)",
        "acme_live_<a32>", b"abcdefghijklmnopqrstuvwxyz", _is_prefixed_token,
    ),
]
# fmt: on


def _manifest(found: Found) -> tuple[int, int]:
    """The YAML document around the match, or all of the data if it has no separators."""
    data = found.string
    end = data.find(b"\n---", found.end())
    if end < 0:
        end = len(data)
    return data.rfind(b"\n---", 0, found.start()) + 1, end


# This rule finds the manifest. The engine then decodes its values, and reports those that are private.
KUBERNETES_SECRET = Rule(
    "kubernetes-secret",
    "credential",
    [f"kind{link}Secret" for link in (": ", ': "', ": '", '": "', '":"', '\\":\\"', "': '")],
    r"""kind[\\"': ]{2,5}Secret\b""",
    "kind: <>Secret\ndata:\n  session: <b42>A=",
    widen=_manifest,
)

# Keys with no literal part at all are anchored on their outline, in which every hex digit reads as 0.
OUTLINE = bytes.maketrans(_HEX, b"0" * len(_HEX))
OUTLINED = [
    _shape(
        "zhipu-key",
        "0" * 32 + ".",
        OPENS + r"([0-9a-f]{32}\.((?![0-9a-f]{16})[A-Za-z0-9]{16}))(?![\w-]|\.\w)",
        "<h32>.<a16>",
        check=_has_key_material,
    )
]
