import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muzz.errors import MuzzError
from muzz.search.inputs.dictionary import load_dictionary

TEXT = rb"""# a comment with "quotes"
header="GIF89a"

  tag_1 = "<a href=\"x\">"
"\x00\xFf\\x41"
rare@2="a # b"
"GIF89a"
""
"""
TOKENS = [b"GIF89a", b'<a href="x">', b"\x00\xff\\x41", b"a # b"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("dictionary") / "words.dict"


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r", b" \t\n\n"])
def test_a_file_loads_however_it_was_saved(path, start, ending):
    path.write_bytes(start + TEXT.rstrip().replace(b"\n", ending))
    assert load_dictionary(path) == TOKENS


def test_a_level_leaves_out_higher_entries(path):
    path.write_bytes(TEXT)
    assert load_dictionary(path.with_name("words.dict@1")) == TOKENS[:3]
    assert load_dictionary(path.with_name("words.dict@2")) == TOKENS


@given(st.lists(st.binary(min_size=1, max_size=20), unique=True))
def test_any_tokens_survive_quoting(path, tokens):
    def quoted(byte):
        return b"\\x%02x" % byte if byte in b'\r\n"\\' else bytes([byte])

    path.write_bytes(b"".join(b'"%s"\n' % b"".join(map(quoted, token)) for token in tokens))
    assert load_dictionary(path) == tokens


@pytest.mark.parametrize(
    "line",
    [b"bare", b'"open', b'"', b'"a" trailing', rb'"\q"', rb'"\x4"', rb'"end\"', b'"%5000d"' % 1],
)
def test_a_bad_line_is_named_and_skipped(path, line):
    path.write_bytes(b'"fine"\r\n\r\n' + line + b'\n"after"')
    warnings = []
    assert load_dictionary(path, warnings.append) == [b"fine", b"after"]
    assert [each.partition(": ")[0] for each in warnings] == [f"Skipped {path}:3"]
    path.write_bytes(line)
    assert load_dictionary(path, warnings.append) == []
    assert "gives no token" in warnings[-1]


def test_other_faults_have_a_remedy(path, tmp_path):
    path.write_text('"wide"', encoding="utf-16")
    with pytest.raises(MuzzError, match="Save it as UTF-8"):
        load_dictionary(path)
    with pytest.raises(MuzzError, match=r"absent cannot be read.*-x"):
        load_dictionary(tmp_path / "absent")


def test_a_folder_holds_a_raw_token_a_file(tmp_path):
    for name, content in {"b": b'"raw"\n', "a": b"\0", "empty": b"", ".hidden": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    assert load_dictionary(tmp_path) == [b"\0", b'"raw"\n']
    (tmp_path / "huge").write_bytes(bytes(5000))
    warnings = []
    assert load_dictionary(tmp_path, warnings.append) == [b"\0", b'"raw"\n']
    assert "huge: the token is longer" in warnings[0]
