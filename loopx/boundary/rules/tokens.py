"""Credentials that their issuers mark with a prefix."""
# ruff: noqa: E501

from __future__ import annotations

from loopx.boundary.rules import OPENS, Rule
from loopx.boundary.rules.values import ALNUM, is_filler, is_random, run_before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found

# Name, prefixes, the pattern of what follows, and an example of what follows. In a pattern, @ is a letter or
# digit, # a hex digit, ~ URL-safe base64 and % plain base64. Issuers lengthen their tokens over time, so most
# lengths are lower bounds. Where two rules match, the earlier names the finding.
_TABLE = r"""
github-token              ghp_,gho_,ghu_,ghs_,ghr_            @{30}\w*                          <a36>
github-fine-grained       github_pat_                         \w{40,}                           <a22>_<a59>
gitlab-token              glpat-                              ~{20,}(?:\.@{2}\.@{9})?           <u20>
gitlab-runner-token       glrt-,glrtr-,GR1348941              ~{20,}                            <u20>
gitlab-service-token      gldt-,glptt-,glcbt-,glft-,glimt-    ~{20,}                            <u25>
gitlab-app-secret         gloas-,glsoat-,glagent-,glffct-     ~{20,}                            <h64>
bitbucket-token           ATBB,BBDC-                          ~{28,}                            <a32>
atlassian-token           ATATT3,ATCTT3                       [\w=-]{40,}                       <u176>=<h8>
sourcegraph-token         sgp_,sgd_                           \w{40,}                           <h16>_<h40>
circleci-token            CCIPAT_,CCIPRJ_                     \w{40,}                           <a22>_<h40>
buildkite-token           bkua_,bkaa_,bkct_                   @{38,}                            <h40>
sonar-token               squ_,sqp_,sqa_                      #{40}                             <h40>
harness-token             pat.,sat.                           ~{22}\.#{24}\.@{20}               <a22>.<h24>.<a20>
anthropic-key             sk-ant-                             ~{24,}                            api03-<u93>AA
openai-key                sk-proj-,sk-svcacct-,sk-admin-      ~{20,}                            <u120>
openrouter-key            sk-or-                              ~{32,}                            v1-<h64>
langfuse-key              sk-lf-                              ~{32,}                            <uuid>
kimi-key                  sk-kimi-                            @{32,}                            <a64>
minimax-key               sk-api-,sk-cp-                      ~{40,}                            <u100>
dashscope-key             sk-sp-                              @{24,}                            <h32>
google-api-key            AIza                                ~{33,}                            Sy<u33>
google-express-key        AQ.Ab8                              ~{40,}                            <u47>
google-oauth-secret       GOCSPX-                             ~{24,}                            <u28>
google-access-token       ya29.                               (?:@\.)?~{30,}                    <u120>
google-refresh-token      1//0                                ~{40,}                            <u100>
huggingface-token         hf_,api_org_                        @{30,}                            <a34>
groq-key                  gsk_                                @{40,}                            <a52>
xai-key                   xai-                                \w{40,}                           <a80>
perplexity-key            pplx-                               @{40,}                            <a48>
replicate-token           r8_                                 ~{35,}                            <a37>
cerebras-key              csk-                                @{40,}                            <n48>
fireworks-key             fw_                                 @{22,}                            <a24>
together-key              tgp_v1_                             ~{40,}                            <u43>
nvidia-key                nvapi-                              ~{40,}                            <u64>
anyscale-key              esecret_                            @{20,}                            <n26>
langsmith-key             lsv2_pt_,lsv2_sk_                   \w{32,}                           <h32>_<h10>
llama-cloud-key           llx-                                @{40,}                            <a48>
pinecone-key              pcsk_                               \w{40,}                           <a6>_<a63>
tavily-key                tvly-                               ~{28,}                            dev-<a32>
firecrawl-key             fc-                                 #{32}                             <h32>
jina-key                  jina_                               ~{50,}                            <h32><u28>
voyage-key                pa-                                 ~{43}(?!~)                        <a43>
runpod-key                rpa_                                @{40,}                            <a46>
e2b-key                   e2b_                                #{40}                             <h40>
wandb-key                 wandb_v1_                           \w{40,}                           <a77>
bedrock-key               ABSK,bedrock-api-key-               %{80,}=*                          <b128>
modelscope-token          ms-                                 #{8}(?:-#{4}){3}-#{12}            <uuid>
coze-token                pat_,sat_                           @{64}                             <a64>
dify-key                  app-,dataset-                       (?=@*[A-Z])(?=@*[a-z])@{24}(?!~)  Q<a22>x
baidu-qianfan-key         bce-v3/ALTAK                        ~{16,40}/@{32,}                   -<a21>/<h40>
baidu-access-key          ALTAK                               @{16,}                            <a21>
aws-access-key            AKIA,ASIA,ABIA,ACCA                 [A-Z0-9]{16}                      <B16>
aws-session-token         IQoJb3JpZ2lu,FwoGZXIvYXdz           %{80,}=*                          <b300>
alibaba-access-key        LTAI                                @{12,26}                          5t<a18>
tencent-secret-id         AKID                                @{32,}                            <a32>
volcengine-access-key     AKLT                                ~{20,}                            <a43>
jd-cloud-key              JDC_                                [A-Z0-9]{28,}                     <B28>
digitalocean-token        dop_v1_,doo_v1_,dor_v1_             #{60,}                            <h64>
cloudflare-token          cfut_,cfat_,cfk_                    @{40,}                            <a48>
cloudflare-origin-key     v1.0-                               #{24}-#{100,}                     <h24>-<h146>
heroku-key                HRKU-                               ~{36,}                            AA<u58>
fly-token                 fo1_,fm1a_,fm1r_,fm2_               [\w+/-]{40,}=*                    <u43>
vercel-token              vcp_,vci_,vca_,vcr_,vck_            @{24,}                            <a56>
vercel-blob-token         vercel_blob_rw_                     \w{30,}                           <a16>_<a30>
netlify-token             nfp_,nfc_,nfo_,nfu_,nfb_            @{32,}                            <a36>
render-key                rnd_                                @{24,}                            <a28>
yandex-cloud-key          AQVN,y0_                            ~{35,}                            <u36>
databricks-token          dapi,dose                           #{32}(?:-\d)?                     <h32>
supabase-token            sbp_,sb_secret_                     ~{30,}                            <h40>
planetscale-token         pscale_tkn_,pscale_pw_              ~{32,}                            <u43>
planetscale-oauth         pscale_oauth_                       ~{32,}                            <u43>
neon-key                  napi_                               @{48,}                            <n64>
neon-password             npg_                                @{12}                             9<a10>7
aiven-password            AVNS_                               ~{16,}                            <u19>
vault-token               hvs.,hvb.,hvr.                      ~{24,}                            <u90>
pulumi-token              pul-                                #{40}                             <h40>
doppler-token             dp.pt.,dp.st.,dp.sa.,dp.ct.         (?:~{1,35}\.)?@{40,}              <a43>
tailscale-key             tskey-                              ~{20,}                            auth-<a12>-<a32>
onepassword-token         ops_eyJ                             [\w+/-]{60,}=*                    <a250>
onepassword-secret-key    A3-                                 @{6}(?:-@{5,11}){4,5}             <B6>-<B11>-<B5>-<B5>-<B5>
age-secret-key            AGE-SECRET-KEY-1                    [A-Z0-9]{58}                      <B58>
openshift-token           sha256~                             ~{43}                             <u43>
firebase-server-key       APA91b                              ~{100,}                           <u134>
slack-token               xoxb-,xoxp-,xoxa-,xoxr-,xoxs-       ~{20,}                            <d12>-<d13>-<a24>
slack-session-token       xoxc-,xoxd-,xoxe-,xoxe.xox          [\w+/\x25-]{30,}                  <d12>-<h64>
slack-app-token           xapp-                               \d-~{30,}                         1-A<B10>-<d13>-<h64>
serverchan-key            SCT,sctp                            \d{1,8}[Tt]@{20,}                 <d6>T<a24>
dingtalk-signing-secret   SEC                                 #{64}                             <h64>
twilio-key                SK                                  #{32}                             <h32>
sendgrid-key              SG.                                 ~{20,24}\.~{39,}                  <u22>.<u43>
mailgun-key               key-                                #{32}                             <h32>
brevo-key                 xkeysib-,xsmtpsib-                  ~{64,}                            <h64>-<a16>
resend-key                re_                                 @{8}_@{24}                        <a8>_<a24>
mailersend-key            mlsn.                               @{60,}                            <h64>
facebook-token            EAA                                 [B-Za-z0-9]@{80,}                 G<a150>
twitter-bearer-token      AAAAAAAAAAAAAAAAAAAAA               (?:@{5,8}AAAAA|(?=[\w\x25]{20,99}\x253D))[\w\x25]{60,} <a7>AAAAA<a80>
stripe-key                sk_live_,rk_live_,sk_prod_          @{20,}                            <a99>
stripe-test-key           sk_test_,rk_test_                   @{20,}                            <a99>
webhook-signing-secret    whsec_                              %{24,}=*                          <a32>
square-token              EAAA                                ~{60}(?![\w/=-])                  l<a59>
square-secret             sq0atp-,sq0csp-                     ~{22,}                            <u43>
braintree-token           access_token$production$            @{16}\$#{32}                      <n16>$<h32>
razorpay-key              rzp_live_                           @{14,}                            <a14>
paddle-key                pdl_live_apikey_,pdl_sdbx_apikey_   \w{40,}                           <n26>_<a22>_<a3>
flutterwave-key           FLWSECK-,FLWSECK_TEST-              ~{32,}                            <h32>-X
plaid-token               access-production-                  ~{36}                             <uuid>
mercado-pago-token        APP_USR-                            \d{8,20}-~{40,}                   <d16>-<d6>-<h32>-<d9>
shopify-token             shpat_,shpca_,shppa_,shpss_         #{32,}                            <h32>
shippo-token              shippo_live_,shippo_test_           #{40}                             <h40>
easypost-key              EZAK,EZTK                           @{54}                             <a54>
duffel-token              duffel_live_,duffel_test_           ~{43}                             <u43>
npm-token                 npm_                                @{36,}                            <a36>
pypi-token                pypi-Ag                             ~{50,}                            EIcHlwaS5vcmc<u150>
rubygems-key              rubygems_                           #{48}                             <h48>
crates-token              cio                                 @{32}                             <a32>
nuget-key                 oy2                                 [a-z0-9]{43}                      <n43>
docker-token              dckr_pat_,dckr_oat_                 ~{24,}                            <u27>
jfrog-token               AKCp,cmVmdGtu                       @{50,}                            <a69>
clojars-token             CLOJARS_                            @{60}                             <h60>
deno-token                ddp_,ddo_                           @{36,}                            <a36>
linear-key                lin_api_,lin_oauth_                 @{32,}                            <a40>
notion-token              ntn_,secret_                        @{40,50}                          <d11><a35>
figma-token               figd_,figu_                         ~{36,}                            <u40>
airtable-token            pat                                 @{14}\.#{64}                      <a14>.<h64>
hubspot-token             pat-na1-,pat-na2-,pat-eu1-          ~{36}                             <uuid>
postman-key               PMAK-                               #{24}-#{34}                       <h24>-<h34>
dropbox-token             sl.                                 (?:u\.)?~{120,}                   <u136>
typeform-token            tfp_                                \w{40,}                           <a59>
contentful-token          CFPAT-                              ~{40,}                            <u43>
readme-key                rdme_                               @{70}                             <n70>
prefect-key               pnu_,pnb_                           @{36}                             <a36>
apify-token               apify_api_                          @{32,}                            <a36>
mapbox-secret             sk.eyJ                              ~{20,2000}\.~{20,}                <u60>.<u22>
adobe-secret              p8e-                                ~{32}                             <a32>
frameio-token             fio-u-                              ~{64}                             <u64>
sentry-token              sntrys_,sntryu_,sntrya_             [\w+/=]{60,}                      <h64>
grafana-token             glsa_,glc_,eyJrIjoi                 [\w+/]{32,}=*                     <a32>_<h8>
new-relic-key             NRAK-,NRII-,NRIQ-,NRAA-             ~{25,}                            <B27>
dynatrace-token           dt0c01.,dt0s01.,dt0s02.             @{8,24}\.@{64}                    <B24>.<B64>
posthog-key               phx_                                @{40,}                            <a47>
launchdarkly-token        api-                                #{8}(?:-#{4}){3}-#{12}            <uuid>
sk-underscore-key         sk_                                 @{32,}                            <h48>
sk-key                    sk-                                 (?:@{1,10}-)?@{20}~*              <h32>
"""
_SHORTHAND = {"@": "[A-Za-z0-9]", "#": "[0-9a-fA-F]", "~": r"[\w-]", "%": "[A-Za-z0-9+/]"}


def is_issued(found: Found) -> bool:
    """Whether a token is real: not a placeholder, an identifier, or a chance run inside encoded data."""
    start, end = found.span()
    body = found.string[found.start(2) : min(end, start + 512)]
    # A short body can read like words by chance, and its prefix and length already say much.
    if len(body) <= 16:
        generated = is_random(body, 0.25)
    else:
        generated = is_random(body)
    if not generated or is_filler(body):
        return False
    if found.string.endswith((b"sha256=", b"sha384=", b"sha512="), 0, start):
        return False
    # A long random run before the token, or a plus sign beside it, shows that it is inside base64.
    around = run_before(found.string, start, ALNUM + b"+/_-")
    if b"+" in found.string[max(0, start - 1) : start] + found.string[end : end + 1]:
        return len(around) < 16 and found.string[end : end + 1] != b"+"
    return len(around) < 64 or not is_random(around)


class _Token(Rule):
    """A row of the table. Its pattern is spelt out only when needed, which keeps start-up short."""

    def examples(self) -> list[str]:
        return [prefix + self.example for prefix in self.anchors]

    def source(self) -> str:
        prefixes = "|".join(prefix.replace(".", r"\.").replace("$", r"\$") for prefix in self.anchors)
        body = self.pattern.translate(str.maketrans(_SHORTHAND))
        return f"{OPENS}((?:{prefixes})({body}))(?![A-Za-z0-9])"


RULES: list[Rule] = [
    _Token(name, "credential", prefixes.split(","), pattern, example, is_issued)
    for name, prefixes, pattern, example in map(str.split, _TABLE.strip().split("\n"))
]
