"""Word vector files."""

import gzip
import struct
import zipfile

import pytest

import tf_mtree as mt

ROWS = "the 1 2\nplay 3 4\n. . . 5 6\nCat 7 8\ncat 9 10\n2\xa01 11 12\n"


def as_lists(found):
    return {word: vector.tolist() for word, vector in found.vectors.items()}


@pytest.mark.parametrize("form", ["glove", "vec", "gz", "zip"])
def test_only_the_needed_rows_are_kept(tmp_path, form):
    path = tmp_path / "vectors"
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("glove.txt", ROWS)
    else:
        text = "6 2\n" + ROWS.replace("\n", " \r\n") if form == "vec" else ROWS
        path.write_bytes(gzip.compress(text.encode()) if form == "gz" else text.encode())
    found = mt.read_vectors(path, ["Cat", "CAT", "play-01", ". . .", "2\xa01", "dog"])
    assert as_lists(found) == {
        "Cat": [7, 8],
        "CAT": [9, 10],
        "play-01": [3, 4],
        ". . .": [5, 6],
        "2\xa01": [11, 12],
    }
    assert found.coverage(["Cat", "dog"]) == 0.5
    assert abs(found.matrix(["Cat", "dog"]) - [[7, 8], [0, 0]]).max() <= 0.05
    assert list(mt.read_vectors(path, ["cat"], keep_first=2).vectors) == ["cat", "the", "play"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", ":2: the row has 1 numbers"),
        ("a 1 2\nb 0.1 0.2 0.3\n", ":2: the row has 3 numbers"),
        ("a 1 2\nb 1 nan\n", ":2: .*finite"),
        ("3 2\na 1 2\n", "ends after 1 of 3"),
        ("just words\n", ":1: this is not a word followed by numbers"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "vectors").write_text(text)
    with pytest.raises(mt.InputError, match=message):
        mt.read_vectors(tmp_path / "vectors", ["b"])


def binary(end):
    rows = {"sun": [0.1, 0.2], "café": [2.0, -1.0], "moon": [0.3, 0.4]}
    parts = (f"{word} ".encode() + struct.pack("<2f", *row) + end for word, row in rows.items())
    return b"3 2\n" + b"".join(parts)


@pytest.mark.parametrize(
    "content",
    [
        b"sun \t0.1\t0.2\nmoon\t 0.3  0.4 \n",
        b" 2  2\n  sun   0.1  0.2\n moon   0.3  0.4\n",
        b"sun 0.1 0.2\n\xe6\xb2\xb3\xe6\xb0 1 1\nmoon 0.3 0.4\n",
        b"3 2\nna\xc3 1 1\nsun 0.1 0.2\nmoon 0.3 0.4\n",
        binary(b"\n"),
        binary(b""),
        gzip.compress(binary(b"\n")),
    ],
    ids=range(7),
)
def test_padded_cut_and_binary_rows(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    found = as_lists(mt.read_vectors(tmp_path / "vectors", ["sun", "moon", "na"]))
    assert found == {"sun": pytest.approx([0.1, 0.2]), "moon": pytest.approx([0.3, 0.4])}


@pytest.mark.parametrize(
    ("content", "message"),
    [(binary(b"")[:-1], "ends after 2 of 3"), (b"a 1 2\nna\xefve 1 2\n", ":2: this is not utf-8")],
)
def test_bad_bytes_are_refused(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(mt.InputError, match=message):
        mt.read_vectors(tmp_path / "vectors")
