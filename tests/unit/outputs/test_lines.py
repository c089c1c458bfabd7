"""Files of one record a line, after a kill or a power cut."""

import pytest

from larbinpack.outputs.lines import repair_end


@pytest.mark.parametrize(
    ("found", "how", "left"),
    [
        (b'{"a": 1}\n{"a"', {"torn": True}, b'{"a": 1}\n'),
        (b'{"a": 1}\n{"a": 2}', {"torn": True}, b'{"a": 1}\n{"a": 2}\n'),
        (b'{"a": 1}\n' + bytes(100), {"torn": True}, b'{"a": 1}\n'),
        (b"a last line", {"torn": False}, b"a last line\n"),
        (b'a,b\n1,"two\nlines"\n2,"cut\nshort', {"torn": True, "quoted": True}, b'a,b\n1,"two\nlines"\n'),
    ],
)
def test_a_file_is_made_to_end_with_a_whole_record(tmp_path, found, how, left):
    (file := tmp_path / "feed").write_bytes(found)
    repair_end(file, **how)
    assert file.read_bytes() == left
