"""Leaks and harmless look-alikes, made at run time.

Nothing here reads the rules: formats are spelt out from what issuers hand out, and are crossed with the
places where people paste them. The empty `<>` keeps this file itself from looking like a leak.
"""

# ruff: noqa: C408, SIM905
import base64
import json
import re
import string
import uuid

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "B": string.ascii_uppercase + "234567",
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase,
    "L": string.ascii_letters,
    "n": string.ascii_lowercase + string.digits,
    "p": string.ascii_letters + string.digits + "!#%^&*-_+",
    "u": string.ascii_letters + string.digits + "-_",
}


def fill(template, rng):
    """`<a8>` becomes eight random characters of alphabet `a`, and `<uuid>` a UUID."""

    def piece(found):
        if found[1]:
            return "".join(rng.choices(ALPHABETS[found[1]], k=int(found[2])))
        if found[0] == "<uuid>":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        return ""

    return re.sub(r"<([abBdhlLnpu])(\d+)>|<uuid>|<>", piece, template)


def lines(text):
    return [line.replace("⏎", "\n") for line in text.strip("\n").split("\n")]


FORMATS = """
ghp_<a36> gho_<a36> ghs_<a36> ghr_<a76> github_pat_11<B7>0<a12>_<a59> glpat-<u20> glpat-<u27>.01.<n9>
glrt-t1_<u20> glptt-<h40> gldt-<u20> ATATT3xFfGF0<u170>=<h8> ATBB<a24><h8> sk-ant-api03-<u93>AA
sk-ant-oat01-<u93>AA sk-ant-admin01-<u93>AA sk-proj-<u74>T3BlbkFJ<u74> sk-<a20>T3BlbkFJ<a20>
sk-svcacct-<u156> sk-<h32> sk-<a48> sk-<l48> sk-or-v1-<h64> <h32>.<a16> bce-v3/ALTAK-<a21>/<h40> ms-<uuid>
AIzaSy<u33> GOCSPX-<u28> ya29.a0<u180> 1//0g<u98> hf_<L34> gsk_<a20>WGdyb3FY<a24> xai-<a80> pplx-<a48>
r8_<a37> csk-<n48> fw_3Z<a22> nvapi-<u64> tvly-dev-<a32> lsv2_pt_<h32>_<h10> pcsk_<a5>_<a63> sk_<h48>
AKIA<B16> ASIA<B16> LTAI5t<a18> AKID<a32> AKLT<a43> dop_v1_<h64> <a3>8Q~<u34> HRKU-AA<u58> fo1_<u43>
nfp_<a36> rnd_<a28> dapi<h32> sbp_<h40> pscale_pw_<u43> hvs.CAES<u91> <a14>.atlasv1.<a67> pul-<h40>
dp.st.prd.<a43> tskey-auth-k<a10>CNTRL-<a33> AGE-SECRET-KEY-1<B58> xoxb-<d13>-<d13>-<a24>
xoxp-<d12>-<d12>-<d13>-<h32> xapp-1-A0<B9>-<d13>-<h64> <d10>:AAH<u32> MTI<a23>.G<u5>.<u38> SK<h32>
SG.<u22>.<u43> key-<h32> <h32>-us21 xkeysib-<h64>-<a16> re_<a8>_<a24> EAAG<a180> sk_live_51<a97>
sk_live_<a24> rk_live_<a99> whsec_<a32> sq0atp-<u22> sq0csp-<u43> shpat_<h32> npm_<a36>
pypi-AgEIcHlwaS5vcmcC<u160> rubygems_<h48> cio<a32> oy2<n43> dckr_pat_<u27> AKCp8<a68> lin_api_<a40>
ntn_<d11><a35> secret_<a43> figd_<u40> pat<a14>.<h64> pat-na1-<uuid> PMAK-<h24>-<h34> sl.B<u135>
sntrys_eyJ<a120>_<b43> glsa_<a32>_<h8> NRAK-<B27> squ_<h40> dt0c01.<B24>.<B64> CCIPAT_<a22>_<h40>
eyJhbGciOiJIUzI1NiJ9.eyJzdWIi<u60>.<u43> https://hooks.slack.com/services/T0<B9>/B0<B9>/<a24>
https://discord.com/api/webhooks/<d19>/<u68> https://open.feishu.cn/open-apis/bot/v2/hook/<uuid>
https://oapi.dingtalk.com/robot/send?access_token=<h64>
https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=<uuid> postgresql://shop:<a18>@db.acme.io:5432/shop
mongodb+srv://svc:<a12>%40<d2>@c0.mongodb.net/app redis://:<n20>@cache.acme.io:6379
""".split()

# Places that say nothing about the value, so only its format gives it away.
CONTEXTS = lines(r"""
§
VALUE=§
export X="§"
{"env": {"V": "§"}}
  setting: §
<entry>§</entry>
client = Client('§')
const c = connect(`§`);
run --with §  # once
https://api.acme.io/v1?x=§&page=2
https://acme.io/go?to=a%3D§
I tried § and it worked.
Use this one: §.
| staging | `§` |
**§**
请用§调用接口
配置是：§，别外传。
{"out":"line one\n§\nline three"}
name,value⏎ci,§⏎
""")

SECRETS = """
<a32> <h32> <h40> <h64> <u43> <b40> <uuid> <n24> <b42>A= <a20>
""".split()
SECRET_CONTEXTS = lines(r"""
DATADOG_API_KEY=§
export CLOUDFLARE_API_TOKEN="§"
aws_secret_access_key = §
"client_secret": "§",
apiKey: '§',
AccountName=shop;AccountKey=§;EndpointSuffix=core.windows.net
SECRET_KEY = "§"
api_key: str = "§"
token := "§"
os.environ["MISTRAL_API_KEY"] = "§"
headers.set("X-Api-Key", "§")
curl -H "Authorization: Bearer §" https://api.acme.io
curl -H 'x-api-key: §' https://api.acme.io
Authorization: Token §
deploy --token § --prod
https://api.acme.io/v2/items?access_token=§&n=1
https://maps.acme.io/tile?key=§
- name: APP_SECRET⏎  value: §
<apiKey>§</apiKey>
ENV COHERE_KEY §
//registry.acme.io/:_authToken=§
The API key is §.
the token for staging is `§`
**API key:** §
{\"refresh_token\":\"§\"}
密钥是§请保管好
飞书的app_secret为§。
访问令牌：§
密钥如下：§
NEXT_AUTH_SECRET=§
SYNC_API_KEY=§
API key (prod): §
here is the api key - §
TOKEN_GITHUB=§
api_key: >-⏎  §
gh secret set DEPLOY_TOKEN --body "§"
Authorization: Bearer 17|§
""")
PASSWORDS = """
<a12>7 <p16> <a24> Winter<d4>! Tr<d1>ub4dor&<d1> <l5>#<d3>Kite zhang<d6>
""".split()
PASSWORD_CONTEXTS = lines(r"""
DB_PASSWORD=§
password: §
"password": "§"
conn = connect(user="app", password='§')
spring.datasource.password=§
Server=db;User Id=sa;Password=§;
PGPASSWORD=§ psql -h db
<password>§</password>
SMTP_PASS="§"
EMAIL_HOST_PASSWORD = "§"
sshpass -p § ssh ci
machine acme.io login ci password §
curl -u deploy:§ https://acme.io
mysql -u root -p§ shop
the admin password is § for now
数据库密码是§，请勿外传
The password was set to "§".
get(url, auth=("ci", "§"))
app:§@tcp(db:3306)/shop
""")

NAMES = """
alice wei.zhang jsmith m_okafor kenji88 priya-n 小明 renée <l7>
""".split()
HOMES = lines(r"""
/ho<>me/§/src/app/main.py
/Us<>ers/§/Library/Logs/app.log
C:\Us<>ers\§\Desktop\notes.txt
C:\\Us<>ers\\§\\AppData\\Local
d:/Us<>ers/§/repo
/mnt/c/Us<>ers/§/repo
/c/Us<>ers/§/repo
\\wsl$\Ubuntu\ho<>me\§\repo
\\wsl.localhost\Debian\ho<>me\§\repo
file:///Us<>ers/§/report.html
file:///C:/Us<>ers/§/report.html
\/ho<>me\/§\/app
/var/ho<>me/§/app
vscode://file/Us<>ers/§/app.ts
file:///c%3A/Us<>ers/§/app.ts
/mnt/c/us<>ers/§/repo
-/ho<>me/§/old
""")
HOSTS = lines("""
http://10.<d1>.<d1>.2<d1>:8080/admin
https://192.168.<d1>.1<d1>/
redis://172.2<d1>.4.9:6379
http://100.10<d1>.7.3:3000
http://[fd12:<h4>::5]:9000/
https://wiki.acme.in<>ternal/page
https://jira.co<>rp.acme.com/browse/OPS-1
http://<l6>.lo<>cal:8000
https://nas.l<>an
https://grafana.in<>tranet/d/1
https://build.tail<h4>.ts<>.net
http://billing.prod.svc.cluster.lo<>cal/v1
ssh://git@git.acme.co<>rp/team/app.git
git@gitlab.acme.in<>ternal:team/app.git
HTTP://CI.ACME.IN<>TERNAL/job
""")
PLACE_CONTEXTS = lines(r"""
§
see § for details
  File "§", line 3
{"where": "§"}
TARGET=§
[log](§)
`§`
日志在§里
{"out":"done\n§"}
""")
TERMS = ["Nightjar", "Blue Heron", "Übermut", "凤凰计划", "Σίσυφος", "QRX"]


def records(rng):
    """One record of each kind that Claude Code, Codex and Pi write."""
    session, one, two = (fill("<uuid>", rng) for _ in range(3))
    at, said = "2026-03-04T09:15:22.118Z", [{"type": "text", "text": "Fix the flaky test."}]
    user, reply = {"role": "user", "content": said}, {"role": "assistant", "content": said}
    claude = dict(parentUuid=one, isSidechain=False, userType="external", sessionId=session, version="2.1.3")
    return [
        dict(claude, type="user", message=user, uuid=two, timestamp=at),
        dict(claude, type="assistant", message=reply, uuid=two, timestamp=at),
        dict(type="assistant", message=reply, parent_tool_use_id=None, session_id=session),
        dict(type="summary", summary="Flaky test", leafUuid=one),
        dict(type="tool_use", id=fill("toolu_01<a22>", rng), name="Bash", input={"command": "ls"}),
        dict(timestamp=at, type="session_meta", payload={"id": session, "originator": "codex_cli_rs"}),
        dict(timestamp=at, type="response_item", payload=dict(user, type="message")),
        dict(timestamp=at, type="event_msg", payload={"type": "agent_message", "message": "Done."}),
        dict(type="thread.started", thread_id=session),
        dict(type="item.completed", item={"id": "item_4", "type": "agent_message", "text": "Done."}),
        dict(type="session", version=3, id=session, timestamp=at, cwd="/srv/app"),
        dict(type="message", id=one[:8], parentId=two[:8], timestamp=at, message=user),
        dict(type="message_end", message=dict(reply, timestamp=1772615722118)),
    ]


def transcripts(rng):
    for record in records(rng):
        raw = json.dumps(record, separators=(",", ":"))
        yield from (
            raw,
            f"It said:\n```\n{raw}\n```\n",
            f"日志如下{raw}",
            json.dumps({"note": raw}),
            f"> {raw}",
        )
        yield from (raw[: len(raw) * 9 // 10], json.dumps(record), json.dumps(record, indent=2))
    yield "⏺ Read(src/app.py)\n  ⎿  Read 120 lines\n"
    yield "• Ran pytest -q\n  └ 3 failed\n"


def key_files(rng):
    for kind in ("RSA ", "EC ", "OPENSSH ", "ENCRYPTED ", ""):
        body = "\n".join(fill("<b64>", rng) for _ in range(4))
        pem = f"-----BEGIN {kind}PRIVATE KEY-----\n{body}\n-----END {kind}PRIVATE KEY-----\n"
        encoded = base64.b64encode(pem.encode()).decode()
        yield from ((pem, body[70:120]), (json.dumps({"k": pem}), body[70:120]), (pem[:200], body[70:120]))
        yield from ((pem.replace("\n", "\r\n    "), body[70:120]), (f"data: {encoded}", encoded[60:]))


def leaks(rng):
    """Each is a category, a text, and the part of it that must not survive redaction."""

    def crossed(category, values, contexts):
        for context in contexts:
            for template in values:
                value = fill(template, rng)
                yield category, context.replace("§", value), value

    yield from crossed("credential", FORMATS, CONTEXTS)
    yield from crossed("credential", SECRETS, SECRET_CONTEXTS)
    yield from crossed("credential", PASSWORDS, PASSWORD_CONTEXTS)
    yield from (("credential", text, part) for text, part in key_files(rng))
    yield from crossed(
        "local_path", [home.replace("§", name) for home in HOMES for name in NAMES], PLACE_CONTEXTS
    )
    yield from crossed("private_host", HOSTS, PLACE_CONTEXTS)
    spelt = [case(term) for term in TERMS for case in (str, str.lower, str.upper)]
    yield from crossed("private_term", spelt, [*PLACE_CONTEXTS, "src/§_client.py", "§2"])
    yield from (("transcript", text, text) for text in transcripts(rng))


PRIVATE_FILES = """
.env api/.env.local .env.production keys/id_rsa .ssh/id_ed25519 cert.p12 release.keystore .netrc
home/.aws/credentials infra/terraform.tfstate .claude/settings.local.json CLAUDE.local.md .codex/auth.json
vault.kdbx .git-credentials .zsh_history backup/.codex/sessions/2026/a.jsonl .kube/config .pypirc
""".split()
PUBLIC_FILES = """
.env.example .env.local.sample id_rsa.pub src/env.py docs/credentials.md .claude/settings.json CLAUDE.md
ca.pem android/debug.keystore .envrc src/home/index.ts tests/.env/lib.py config
""".split()

HARMLESS = lines(r"""
GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
OPENAI_API_KEY=sk-your-api-key-goes-here-0000000000
ANTHROPIC_API_KEY=sk-ant-api03-...
SLACK=xoxb-your-bot-token-from-the-app-page
aws_access_key_id = AKIAIOSFODNN7EXAMPLE
aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY
https://hooks.slack.com/services/T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX
api_key = "<YOUR_API_KEY>"
token: ${{ secrets.GITHUB_TOKEN }}
password: ${DB_PASSWORD}
PASSWORD=$DB_PASSWORD_2
password = os.environ["DB_PASSWORD"]
password: "{{ vault_db_password }}"
password = form.cleaned_data.password1
login(user, password=password2)
password: Optional[str] = None
password = "changeme"
POSTGRES_PASSWORD=postgres
password: "********"
"password": "Enter your password"
The password is stored in the keychain.
The password is bcrypt-hashed, and the key is base64-encoded.
密码是必填项，密钥为空时报错
密码：至少8位
secretName: tls-cert-2024
secret_key = settings.AWS_S3_SECRET_ACCESS_KEY_V2
private_key = ed25519.Ed25519PrivateKey.generate()
private_key: /etc/ssl/private/server2024.key
postgres://user:password@localhost:5432/db
postgres://app:${PGPASSWORD}@db/app
f"redis://:{password}@{host}:6379"
Authorization: Bearer $TOKEN
Authorization: Bearer <access-token>
Authorization: Basic dXNlcjpwYXNzd29yZA==
curl -u "$USER:$TOKEN" https://acme.io
mysql -u root -p shop_production
if line == "-----BEGIN RSA PRIVATE KEY-----":
-----BEGIN PUBLIC KEY-----⏎<b64>⏎-----END PUBLIC KEY-----
-----BEGIN CERTIFICATE-----⏎<b64>⏎<b64>⏎-----END CERTIFICATE-----
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI<b43> ci
public_key = "<b43>="
STRIPE_PUBLISHABLE_KEY=pk_live_<a24>
commit <h40>
Fixed the token refresh in <h40>.
Tests pass: <h7>
"integrity": "sha512-<b86>=="
github.com/acme/token v1.2.0 h1:<b43>=
checksum = "<h64>"
"js-tokens": "^4.0.0",
image: acme/secret@sha256:<h64>
id: <uuid>
key: <uuid>
idempotency_key: <h32>
SIGNING_KEY_ID=<h32>
class GpgBadPassphrase(GpgBaseError):
PWD=/tmp/<a8>/x9
https://acme.io:8443?to=mira@acme.io
"cost_per_token": 2.9999900000000002e-06,
get_secret("AI21_API_BASE")
PASSWORD_ENV = "KRB5_PASSWORD"
POSTGRES_PASSWORD=mysecretpassword
client_secret: OAuth2 client secret
API_TOKEN_SHA=<h64>
pkg/a.py,sha256=r8_<a40>,1490
"AWS::IAM::AccessKey": "<h16>"
arn:aws:secretsmanager:us-east-1:111122223333:secret:shop-db-<a6>
cache_key = "<h40>"
"nextPageToken": "<a40>"
data:image/png;base64,<b900>
class="sk-fading-circle-container-large-variant"
task-<h32>
from hub import hf_hub_download_with_retries_and_backoff
npm_config_registry_mirror_for_private_packages_only
https://acme.io/home/dashboard
https://acme.io/api/Users/mira/orders
app.get("/home/timeline", show)
GET /Users/2819c223
import Nav from "./home/navigation/Nav"
src/pages/home/banner/index.tsx
/home/runner/work/app/app
/home/node/app
/home/vscode/.cache
/home/linuxbrew/.linuxbrew/bin
/Users/Shared/data
/Users/runner/work
C:\Users\runneradmin\AppData
C:\Users\Public\Documents
C:\Users\%USERNAME%\app
/home/$USER/app
/home/<name>/app
/Users/yourname/project
/home/user/project
~/projects/app
http://localhost:3000
http://127.0.0.1:8080/
http://[::1]:8000/
http://0.0.0.0:80
http://192.0.2.10/ and http://198.51.100.7 and http://203.0.113.9
http://172.32.0.1/
http://169.254.169.254/latest/meta-data
http://host.docker.internal:11434
https://internal.example.com/wiki
https://docs.acme.io/internal/api
https://www.local.gov.uk/
http://db:5432
10.0.0.0/8 and version 10.2.3.4
import com.acme.internal.Util
if record["type"] == "response_item": show(record["payload"])
parent = entry.get("parentUuid")
{"role": "user", "content": "Hello"}
{"type":"message","id":"<h8>","text":"hi"}
Each line has a `parentUuid` and a `sessionId`.
The night jarred; a heron is blue; torqrxy.
""")


def harmless(rng):
    return [fill(text, rng) for text in HARMLESS]
