"""Know by its URL or its text a link that changes something. In doubt it does: a user can allow it."""

import re
from urllib.parse import unquote

from larbinpack.urls.parse import split
from larbinpack.urls.tokens import PAIR, is_token

# These hardly name anything but an action.
_SURE = (
    "delete|del|remove|destroy|purge|erase|trash|untrash|rollback|revert|unsubscribe|unpublish|deactivate"
    "|uninstall|approve|unapprove|unban|unblock|unfollow|unwatch|unlike|unstar|upvote|downvote|revoke|truncate"
    "|mark[-_]?(?:as[-_]?|all[-_]?)*(?:read|unread|patrolled|spam|done)|add[-_]?to[-_]?(?:cart|basket|wishlist)"
    "|loeschen|löschen|entfernen|supprimer|eliminar|borrar|excluir|verwijderen"
)
# These also name pages, so they count only beside an id, or as the value of a parameter such as action.
_LIKELY = (
    "cancel|confirm|accept|decline|reject|restore|reset|clear|empty|undo|toggle|enable|disable|activate|publish"
    "|subscribe|watch|follow|like|star|vote|favou?rite|ban|block|lock|unlock|pin|unpin|hide|close|reopen|archive"
    "|unarchive|merge|duplicate|clone|deploy|restart|reboot|shutdown|stop|kill|suspend|resend|flush|impersonate"
)
_AS_VALUE_ONLY = "save|update|set|send|move|drop|install|start|run|spam|patrol|join|leave"
_ACTION_NAME = r"(?:[a-z]+_)?(?:action|act|do|op|cmd|command|task|mode|func|method|a)\d?"
_ID = r"(?!(?:19|20)\d\d/|v\d)[^/]*\d[^/]*"
_SCRIPT = r"(?:\.(?:php|aspx?|jsp|do|cgi|cfm|action))?"

_has_action_in_path = re.compile(
    rf"[/:](?:[a-z]+[-_])?(?:{_SURE})(?:[-_][a-z]+|(?-i:[A-Z][a-z]+))?{_SCRIPT}(?:/|$)"
    rf"|/{_ID}/(?:{_LIKELY})/?$|/(?:{_LIKELY})/\d+/?$|/(?:{_LIKELY})\.(?:php|aspx?|jsp|do|cgi|cfm|action)$",
    re.IGNORECASE,
).search
_is_action_pair = re.compile(
    rf"{_ACTION_NAME}=(?:[\w-]*[-_.:/])?(?:(?:{_SURE}|{_LIKELY}|{_AS_VALUE_ONLY})(?![a-z])|delete|remove).*"
    rf"|(?:r|route|page|controller)=.*[/.](?:{_SURE})|(?:{_SURE})(?:[-_]?(?:id|item|all))?(?:=(?!0$|false$).*)?",
    re.IGNORECASE | re.DOTALL,
).fullmatch
_says_action = re.compile(
    rf"\W*(?:{_SURE}|roll back|mark (?:all )?(?:as )?\w+|add to (?:cart|basket)|удалить|删除|削除|삭제)"
    r"(?: (?:this|all|my|\d+))?(?: \w+)?\W*",
    re.IGNORECASE,
).fullmatch


def why_it_acts(url: str, text: str = "") -> str | None:
    path, _, query = split(url)[1].partition("?")
    pairs = [unquote(pair) for pair in PAIR.findall(query)]
    if any(map(is_token, pairs)):
        return "it has a token in its query"
    if _has_action_in_path(unquote(path)) or any(map(_is_action_pair, pairs)):
        return "it names an action"
    # An action needs something to act on. A manual's link to "DELETE" has no query, and ends in no id.
    has_object = query or path.rstrip("/").rpartition("/")[2].isdigit()
    return "its text names an action" if has_object and len(text) < 60 and _says_action(text) else None
