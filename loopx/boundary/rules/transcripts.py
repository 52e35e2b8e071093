"""The raw logs of Claude Code, Codex and Pi, and what they print on a terminal."""
# ruff: noqa: E501

from __future__ import annotations

import re

from loopx.boundary.rules import Rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found

# Parts of patterns: a quote, the link from a key to its string value, and the link from that to the next key.
_Q = r"""\\{0,3}["']"""  # Python prints a parsed record with single quotes.
_IS = rf"{_Q}: ?{_Q}"
_NEXT = rf"{_Q},\s{{0,16}}{_Q}"
_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-"
# What a running agent stamps on its records, and code that builds or reads records does not spell out.
_STAMP = rf"""["'](?:{_UUID}|20\d\d-\d\d-\d\dT[\d:]{{8}}|(?:toolu|msg|call)_\w{{16}})|imestamp{_Q}: ?\d{{13}}""".encode()
_NEAR = 600


def _is_logged(found: Found) -> bool:
    """Whether the record comes from a log, and not from code that builds or reads one."""
    # Agents write compact JSON, and people do not. A reformatted record is known by its ids and times.
    if b": " not in found[0]:
        return found[0].startswith(b'"')
    data, at = found.string, found.start()
    start = data.rfind(b"\n", max(0, at - _NEAR), at) + 1
    whole_line = data.startswith((b'{"type"', b"{'type'"), start)
    whole_document = data[max(0, start - 3) : start] in (b"{\n", b"\n{\n")
    return (
        whole_line
        or whole_document
        or re.compile(_STAMP).search(data, max(0, at - _NEAR), at + _NEAR) is not None
    )


def _records_span(found: Found) -> tuple[int, int]:
    """The record around a match and those that follow it, so that a log is one finding and is masked whole."""
    data, at = found.string, found.start()
    line = data.rfind(b"\n", 0, at) + 1
    opening = re.compile(rb"""\{\\*["']""").search(data, line, at + 1)
    if opening:
        start = opening.start()
    else:
        start = line
        brace = data.rfind(b"{\n", max(0, line - _NEAR), line)
        if brace >= 0:
            return brace, _indented_record_end(data, brace, found.end())
    # The log goes on for as long as each line starts another record.
    end = _find(rb"""\r?\n(?![ \t>]{0,16}\{\\*["'])|\Z""", data, found.end()).start()
    return start, end


def _indented_record_end(data: bytes, brace: int, after: int) -> int:
    """Where a pretty-printed record ends: at the first line indented no further than its opening brace."""
    opening_line = data[data.rfind(b"\n", 0, brace) + 1 : brace + 1]
    indent = len(opening_line) - len(opening_line.lstrip())
    closing = rb"\n {0,%d}(?:\}|(?=[^\s}]))|\Z" % indent
    return _find(closing, data, after).end()


def _tool_call_span(found: Found) -> tuple[int, int]:
    """A tool call with its indented output."""
    return found.start(), _find(rb"\r?\n(?![ \t])|\Z", found.string, found.end()).start()


def _find(pattern: bytes, data: bytes, start: int) -> Found:
    found = re.compile(pattern).search(data, start)
    assert found, "every pattern given here also matches the end of the data"
    return found


def _log(name: str, keys: str, pattern: str, example: str) -> Rule:
    """A record holding one of the JSON strings in `keys`, followed by `pattern`."""
    anchors = [quote + key for key in keys.split() for quote in "\"'"]
    pattern = rf"""["'](?:{"|".join(map(re.escape, keys.split()))}){pattern}"""
    return Rule(
        name, "transcript", anchors, pattern, example.replace("'", '"'), _is_logged, widen=_records_span
    )


RULES = [
    # Other trees have a parentUuid too, so it counts only before one of the log's own keys, or a cut.
    _log(
        "claude-code-log", "parentUuid leafUuid isSidechain userType toolUseResult parent_tool_use_id",
        rf"(?:(?<=Result){_Q}: ?\{{(?!\s{{0,16}}{_Q}type{_IS}object)"
        rf"|(?<=parentUuid){_Q}: ?(?:null|None|{_Q}{_UUID}[\w-]{{4,22}}+{_Q}?+)"
        rf"(?:,\s{{0,16}}{_Q}(?:isSide|logicalP|sessionId|userType|cwd)|(?![^}}]{{0,60}}(?:{_Q}:|\}})))"
        rf"|(?<!parentUuid){_Q}: ?(?:null|false|true|None|False|True|{_Q}(?:{_UUID}|external|toolu_))(?=[^\n]{{0,80}}\s{{0,16}}{_Q}\w|[\w-]{{4}}))",
        "{'parentUuid':null,'isSidechain':false,'sessionId':'<uuid>','type':'user'}",
    ),
    _log(
        "claude-code-stream", "system result stream_event tool_progress tool_use_summary rate_limit_event",
        rf"(?:(?<=system){_NEXT}subtype{_IS}\w{{4,40}}{_Q},(?=[^\0]{{0,600}}?(?:session_?[Ii]d|uuid|cwd){_Q}:)"
        rf"|(?<=result){_NEXT}subtype{_IS}(?:success|error_\w{{4,40}}){_NEXT}(?:is_error|duration_|result|num_turns|(?:total_)?cost_usd|session_id|uuid)"
        rf"|{_NEXT}(?:event{_Q}: ?\{{\s{{0,16}}{_Q}type{_IS}(?:content_block|message)_|tool_use_id{_IS}toolu_|rate_limit_info)"
        rf"|(?<=summary){_NEXT}summary{_Q}:)",
        "{'type':'result','subtype':'success','is_error':false,'num_turns':4,'result':'Done.'}",
    ),
    _log(
        "claude-code-note", "customTitle aiTitle lastPrompt agentName permissionMode",
        rf"{_IS}[^\n]{{0,500}}?{_NEXT}sessionId{_IS}{_UUID}",
        "{'type':'last-prompt','lastPrompt':'go on','sessionId':'<uuid>'}",
    ),
    _log(
        "claude-code-message", "assistant user", rf"{_NEXT}message{_Q}: ?\{{\s{{0,16}}{_Q}(?:role|id|model|content){_Q}: ?",
        "{'type':'assistant','message':{'role':'assistant','content':[]}}",
    ),
    _log(
        "claude-code-tool-call", "toolu_", r"0\w{20,30}" + _NEXT + rf"(?:name{_IS}(?:[A-Z][A-Za-z]{{2,15}}{_Q}|mcp__)|type{_IS}tool_result)",
        "{'type':'tool_use','id':'toolu_01<a22>','name':'Bash'}",
    ),
    _log(
        "claude-code-record", "file-history-snapshot queue-operation",
        rf"{_NEXT}(?:messageId{_IS}{_UUID}|operation{_IS}\w{{1,16}}{_NEXT}timestamp{_IS}\d)",
        "{'type':'queue-operation','operation':'enqueue','timestamp':'2026-01-05T10:00:00.000Z','content':'go on'}",
    ),
    _log(
        "claude-code-prompt", "pastedContents", rf"{_Q}: ?\{{(?:\}},\s{{0,16}}{_Q}timestamp|\s{{0,16}}{_Q}\d{{1,4}}{_Q}: ?\{{)",
        "{'display':'go on','pastedContents':{},'timestamp':1767607200000}",
    ),
    _log(
        "codex-prompt", "session_id", rf"{_IS}{_UUID}[\w-]{{22}}{_NEXT}ts{_Q}: ?\d{{10}},\s{{0,16}}{_Q}text",
        "{'session_id':'<uuid>','ts':1767607200,'text':'go on'}",
    ),
    _log(
        "codex-log", "session_meta response_item event_msg turn_context compacted", rf"{_NEXT}payload{_Q}: ?\{{",
        "{'timestamp':'2026-01-05T10:00:00.000Z','type':'response_item','payload':{'type':'message'}}",
    ),
    _log(
        "codex-events", "item.started item.updated item.completed thread.started turn.completed turn.failed",
        rf"{_NEXT}(?:item{_Q}: ?\{{\s{{0,16}}{_Q}id{_IS}item_\d|thread_id{_IS}{_UUID}"
        rf"|(?:usage|error){_Q}: ?\{{\s{{0,16}}{_Q}(?:input_tokens|message){_Q}:)",
        "{'type':'item.completed','item':{'id':'item_3','type':'agent_message','text':'Done.'}}",
    ),
    _log(
        "codex-tool-call", "function_call custom_tool_call",
        rf"(?:_output{_NEXT}call_id{_IS}call_\w{{16}}|{_NEXT}name{_IS}(?:shell|shell_command|exec_command|apply_patch){_Q},)",
        "{'type':'function_call_output','call_id':'call_<a24>','output':'ok'}",
    ),
    _log(
        "pi-log", "parentId", rf"{_Q}: ?(?:null|None|{_Q}[0-9a-f-]{{8,36}}{_Q}),\s{{0,16}}{_Q}timestamp{_IS}[^\"'\\]{{1,30}}{_NEXT}"
        r"(?:message|provider|thinkingLevel|summary|customType|fromId|targetId)\b",
        "{'type':'message','id':'<h8>','parentId':'<h8>','timestamp':'2026-01-05T10:00:00.000Z','message':{}}",
    ),
    _log(
        "pi-entry", "model_change thinking_level_change compaction branch_summary context_edit custom_message session_info usage",
        rf"{_NEXT}id{_IS}[0-9a-f]{{8}}{_NEXT}parentId", "{'type':'session_info','id':'<h8>','parentId':null,'name':'Tidy up'}",
    ),
    _log(
        "pi-session", "session", rf"{_NEXT}(?:version{_Q}: ?\d,\s{{0,16}}{_Q}id{_IS}{_UUID}|id{_IS}{_UUID}[\w-]{{22}}{_NEXT}timestamp)",
        "{'type':'session','version':3,'id':'<uuid>','timestamp':'2026-01-05T10:00:00.000Z'}",
    ),
    _log(
        "pi-events", "message_start message_update message_end turn_end agent_end tool_execution_ toolResult",
        rf"\w{{0,6}}{_NEXT}(?:messages?{_Q}: ?\[?\s{{0,16}}\{{\s{{0,16}}{_Q}role|toolCallId|assistantMessageEvent"
        rf"|usage{_Q}: ?\{{\s{{0,16}}{_Q}input){_Q}: ?",
        "{'type':'message_end','message':{'role':'assistant','content':[]}}",
    ),
    Rule(
        "claude-code-screen", "transcript", ["⏺ ", "● "], r"(?:⏺|●) \w[^\n]{1,300}+\n(?:[^\n]{0,300}+\n){0,2}?[ \t>]{0,12}⎿",
        "⏺ Bash(make test)\n  ⎿  12 passed", widen=_tool_call_span,
    ),
    Rule(
        "codex-screen", "transcript", ["• Ran ", "• Explored", "• Edited ", "• Called", "OpenAI Codex v"],
        r"• [^\n]{1,300}+\n(?:[ \t]{1,12}│[^\n]{0,300}+\n){0,4}[ \t>]{1,12}└|OpenAI[^\n]{1,60}+\s{1,12}-{8}\s{1,12}workdir:",
        "• Ran make test\n  └ 12 passed", widen=_tool_call_span,
    ),
]  # fmt: skip
