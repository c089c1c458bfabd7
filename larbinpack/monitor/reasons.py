"""Which reasons are failures, and what reasons and queues mean to an operator."""

from larbinpack.errors import Reason

# Links that were left alone on purpose.
SKIPPED = {
    Reason.URL_DUP,
    Reason.OUT_OF_SCOPE,
    Reason.TOO_DEEP,
    Reason.BAD_EXTENSION,
    Reason.TRAP,
    Reason.FILTERED,
    Reason.OVER_BUDGET,
}
FAILURES = frozenset(Reason) - SKIPPED - {Reason.DUPLICATE}

MEANINGS = {
    "priority": "ahead of other links",
    "priority_wait": "ahead, but their host has many",
    "disk": "ordinary links",
    "disk_wait": "ordinary, and their host has many",
    "failed": "may pass; kept for another try",
    "held": "kept back by a rule or a budget",
    Reason.NO_DNS: "the host's name gave no address",
    Reason.NO_CONNECTION: "the host could not be reached",
    Reason.BAD_CERTIFICATE: "the certificate is not valid",
    Reason.PRIVATE_ADDRESS: "a public page linked to a private address",
    Reason.FORBIDDEN_ROBOTS: "robots.txt forbids it",
    Reason.ROBOTS_UNAVAILABLE: "robots.txt could not be had",
    Reason.SET_ASIDE: "its host was given up",
    Reason.TIMEOUT: "the answer took too long",
    Reason.EARLY_STOP: "the answer broke off",
    Reason.BAD_TYPE: "not a type that is crawled",
    Reason.TOO_BIG: "over the size limit",
    Reason.BAD_REDIRECT: "a loop, or nowhere to go",
    Reason.HTTP_ERROR: "an error status",
    Reason.BLOCKED: "a wall against crawlers",
    Reason.NEEDS_JAVASCRIPT: "empty without a browser",
    Reason.TOO_COSTLY: "it took too much to read",
    Reason.BAD_DOCUMENT: "the document cannot be read",
    Reason.IGNORED: "a middleware dropped it",
    Reason.CODE_ERROR: "a hook or pipeline raised an error",
    Reason.URL_DUP: "the URL had been seen",
    Reason.OUT_OF_SCOPE: "outside the scope",
    Reason.TOO_DEEP: "beyond the depth limit",
    Reason.BAD_EXTENSION: "a kind of file that is not crawled",
    Reason.TRAP: "it looks endless",
    Reason.FILTERED: "allow, deny or filter_link",
    Reason.OVER_BUDGET: "the page budget is spent",
}
