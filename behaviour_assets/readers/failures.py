"""The type and class of an error, from its code, its exception, its HTTP status and its text, in that order."""

import re
from functools import lru_cache

# Parts of class names and codes, in lower case with nothing between the words. The first class that matches wins.
_NAMES = {
    "timeout": "timeout timedout deadlineexceeded timelimitexceeded",
    "invalid_arguments": (
        "validation invalidargument invalidparam invalidrequest invalidinput invalidtool invalidjson badrequest "
        "unprocessable illegalargument argumenterror argumentexception argumentnull argumentoutofrange "
        "missingparam missingargument jsondecode jsonparse zoderror schemaerror toolinputparsing toolcallerror "
        "valueerror typeerror numberformat einval outofrange"
    ),
    "environment": (
        "connect econn enotfound eaiagain ehostunreach enetunreach epipe enospc brokenpipe network socket gaierror "
        "unknownhost nameresolution sslerror sslexception sslcert proxyerror protocolerror transporterror "
        "readerror writeerror closedresource maxretry newconnection urlerror ratelimit toomanyrequests throttl "
        "resourceexhausted quota overloaded unavailable internalserver servererror badgateway operationalerror "
        "outofmemory memoryerror"
    ),
}
_CLASS_OF_NAME = {name: re.compile("|".join(parts.split())) for name, parts in _NAMES.items()}
_RPC_CODES = {
    "3": "invalid_arguments",
    "4": "timeout",
    "8": "environment",
    "14": "environment",
    "-32001": "timeout",
    "-32600": "invalid_arguments",
    "-32602": "invalid_arguments",
    "-32700": "invalid_arguments",
}
_PHRASES = {
    "timeout": r"time[ds]?[ -]?out|deadline[ _]exceeded",
    "invalid_arguments": (
        r"validation ?(error|failed)|invalid[ _](\w+ )?(arg|param|input|request|json|value|type)|bad request"
        r"|unprocessable|missing (\d+ )?required|required (\w+ )?(arg|param|field|property)|field required"
        r"|unexpected keyword argument|did not match expected schema"
    ),
    "environment": (
        r"connection ?(error|refused|reset|closed|aborted|failed|lost)|(failed|unable|could not|cannot) (to )?connect"
        r"|\beconn|\benotfound|rate[ _-]?limit|too many requests|quota exceeded|overloaded|unavailable|unreachable"
        r"|bad gateway|internal server error|network (error|is)|name resolution|name or service not known"
        r"|broken pipe|no space left|socket hang up|fetch failed"
    ),
}
_CLASS_OF_PHRASE = {name: re.compile(phrases) for name, phrases in _PHRASES.items()}
_STATUS_IN_TEXT = re.compile(
    r"(?:\bhttp(?:/[\d.]+)?(?: error)?|\bstatus(?:[ _]?code)?|\berror code|\bserver error|\bclient error)\W{0,3}"
    r"([45]\d\d)\b|^([45]\d\d)(?:$|:| [a-z])"
)
_ENDINGS = "Error|Exception|Interrupt|Command|Timeout|Exceeded|Exit|Retry|BubbleUp|Required|Deferred"
_CLASS_NAME = rf"(?:\w{{1,40}}\.){{0,8}}((?=[A-Z])\w{{0,60}}(?:{_ENDINGS}))"
_LEADING_TYPE = re.compile(rf"(?:Error: |<class ')?{_CLASS_NAME}(?=[(:'\n]|$)", re.ASCII)
_LAST_LINE_TYPE = re.compile(rf"^{_CLASS_NAME}(?=:|$)", re.ASCII | re.MULTILINE)
_CALLED_TYPE = re.compile(r"(?:\w{1,40}\.){0,8}((?:[A-Z][a-z]{1,20}){2,8})(?=\(|: )", re.ASCII)
_CODE = re.compile(r"[\w.:$<>/-]{1,200}", re.ASCII)
_TEXT_READ = 2000


@lru_cache(maxsize=1024)
def describe(
    code: str | None, exception: str | None, status: str | None, text: str | None
) -> tuple[str | None, str | None]:
    """The error's type, which is never free text, and its class."""
    named = _type_in(text) if text else None
    in_code = _bare(code)
    # `_OTHER` and "500" say less than a class name found elsewhere.
    is_vague = in_code is None or not in_code[0].isupper()
    error_type = _bare(exception) or (named if is_vague else None) or in_code
    error_class = (
        _class_of_code(code)
        or _class_of_name(exception)
        or _class_of_status(status)
        or _class_of_name(named)
        or _class_of_text(text)
    )
    return error_type, error_class


def excerpt(text: str) -> str:
    """The two ends of a long text, where a traceback names its exception."""
    return text if len(text) <= 2 * _TEXT_READ else f"{text[:_TEXT_READ]}\n{text[-_TEXT_READ:]}"


def _bare(name: str | None) -> str | None:
    if name is None or not _CODE.fullmatch(name):
        return _type_in(name) if name else None
    return re.split(r"[.:$]", name.rstrip(".:$"))[-1] or None


def _type_in(text: str) -> str | None:
    text = text.strip()
    if leading := _LEADING_TYPE.match(text) or _CALLED_TYPE.match(text):
        return leading[1]
    if text.startswith(("(Interrupt(", "[Interrupt(")):  # what LangGraph's pause prints as
        return "GraphInterrupt"
    if text.startswith("Command("):
        return "ParentCommand"
    raised = _LAST_LINE_TYPE.findall(text) if "Traceback" in text or '  File "' in text else None
    return str(raised[-1]) if raised else None


def _class_of_code(code: str | None) -> str | None:
    return _RPC_CODES.get(code or "") or _class_of_status(code) or _class_of_name(code)


def _class_of_name(name: str | None) -> str | None:
    # A module's name says nothing of the error: `mysql.connector.ProgrammingError` is no connection fault.
    letters = re.sub(r"[^a-z]", "", (name or "")[:200].rpartition(".")[2].lower())
    return next((found for found, parts in _CLASS_OF_NAME.items() if parts.search(letters)), None)


def _class_of_status(status: str | None) -> str | None:
    status = (status or "").removesuffix(".0")
    if status in ("408", "504"):
        return "timeout"
    if status in ("400", "422"):
        return "invalid_arguments"
    return "environment" if re.fullmatch(r"429|5\d\d", status) else None


def _class_of_text(text: str | None) -> str | None:
    # The source lines of a traceback are indented, and a `timeout=` in one of them is not the cause.
    lines = (text or "").lower().strip().splitlines()
    words = "\n".join(line for line in lines if not (line.startswith("  ") and text and '  File "' in text))
    if (match := _STATUS_IN_TEXT.search(words)) and (found := _class_of_status(match[1] or match[2])):
        return found
    return next((found for found, phrases in _CLASS_OF_PHRASE.items() if phrases.search(words)), None)
