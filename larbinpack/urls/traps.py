"""URLs that a site makes up without end."""

MAX_SEGMENTS = 40


def trap_in(url: str, path: str, max_length: int, max_repeats: int) -> str | None:
    """Name the trap that ``url``, whose path and query are ``path``, belongs to. A limit of 0 is off."""
    if 0 < max_length < len(url):
        return f"longer than {max_length} characters"
    if not 0 < max_repeats < path.count("/"):
        return None
    segments = path.partition("?")[0].split("/")[1:]
    if len(segments) > MAX_SEGMENTS:
        return f"more than {MAX_SEGMENTS} path segments"
    if len(segments) - len(set(segments)) >= max_repeats and _repeats(segments, max_repeats):
        return f"path segments repeat more than {max_repeats} times"
    return None


def _repeats(segments: list[str], most: int) -> bool:
    # Dates and hashed folders (/1/1/1/1/) repeat numbers and single characters in good faith.
    names = [segment for segment in segments if len(segment) > 1 and not segment.isdigit()]
    if any(names.count(name) > most for name in names):
        return True
    for width in range(1, len(segments) // (most + 1) + 1):
        run = 0
        for earlier, later in zip(segments, segments[width:], strict=False):
            run = run + 1 if earlier == later else 0
            if run >= width * most + 2 * later.isdigit():
                return True
    return False
