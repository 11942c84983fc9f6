"""Tables as people and programs write them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from harness import random_matrix

A = np.array([[0.5, -1.25, 3], [0.04, 5, 6.5], [7, 0, 1e-3]])
NAMES = ["wheat, durum", 'pipe 12"', "NA"]
PAIRS = pd.MultiIndex.from_tuples([("DE", "x"), ("DE", "y"), ("FR", "x")])
CODES = pd.MultiIndex.from_tuples([("DE", 1), ("DE", 2), ("FR", 1)])
YEARS = pd.MultiIndex.from_tuples([(2019, 1), (2019, 2), (2020, 1)])


def convert(sandbox, text, name, *options, code=0):
    content = text if isinstance(text, bytes) else text.encode()
    (sandbox / "a.csv").write_bytes(content)
    return sandbox.invctl("convert", "a.csv", "-o", name, *options, code=code)


def numbers(sandbox, text, *options):
    convert(sandbox, text, "a.npy", *options)
    return sandbox.load("a.npy")


def rewritten(sandbox, text, *options):
    convert(sandbox, text, "b.csv", *options)
    return (sandbox / "b.csv").read_bytes()


def saved(**options):
    stream = io.StringIO()
    np.savetxt(stream, A, **options)
    return stream.getvalue()


def frame(index=NAMES, columns=None):
    return pd.DataFrame(A, index, index if columns is None else columns)


PLAIN = "0.5,-1.25,3\n0.04,5,6.5\n7,0,0.001\n"
ROWS = PLAIN.splitlines()
GERMAN = PLAIN.replace(",", ";").replace(".", ",")


def labelled(header, *labels, separator=","):
    rows = [f"{label},{row}" for label, row in zip(labels, ROWS, strict=True)]
    return "\n".join([*header, *rows, ""]).replace(",", separator)


SPELLINGS = {
    "numpy": saved(),
    "numpy comments": saved(delimiter=",", header='a,b,"c\n1,2,3', footer="end"),
    "numpy aligned": saved(fmt="%+12.5f"),
    "numpy comma and space": saved(delimiter=", "),
    "pandas default labels": pd.DataFrame(A).to_csv(),
    "pandas named default labels": pd.DataFrame(A).rename_axis("id").to_csv(),
    "pandas short numeric header": pd.DataFrame(A).to_csv(index_label=False),
    "pandas years": frame(range(3), [2019, 2020, 2021]).to_csv(),
    "pandas codes": frame([111, 212, 30]).to_csv(),
    "pandas mixed codes": frame(["111", "11A", "30"]).rename_axis("code").to_csv(),
    "pandas no header": frame().to_csv(header=False),
    "pandas no index": frame().to_csv(index=False),
    "pandas quote all": frame().to_csv(quoting=csv.QUOTE_ALL),
    "pandas quote text": frame(["1", "2", "3"]).to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "pandas tabs": frame(["Sector 1", "Sector 2", "Sector 3"]).to_csv(sep="\t"),
    "pandas spaces": frame().to_csv(sep=" "),
    "pandas bars": frame().to_csv(sep="|"),
    "pandas decimal comma": frame().to_csv(sep=";", decimal=","),
    "pandas quoted decimal comma": frame().to_csv(decimal=","),
    "pandas printed": frame(list("abc")).to_string(),
    "pandas printed default labels": pd.DataFrame(A).to_string(),
    "pandas line break in a label": frame(["a\nb", "c\r\nd", "e"]).to_csv(),
    "pandas labels like comments": frame(["#1", "% change", "c"]).to_csv(),
    "pandas levels": frame(PAIRS).to_csv(),
    "pandas named levels": frame(PAIRS.set_names(["region", "sector"])).to_csv(),
    "pandas numeric level": frame(CODES).to_csv(),
    "pandas named numeric level": frame(CODES.set_names(["region", "sector"])).to_csv(),
    "pandas named numeric levels": frame(YEARS.set_names(["year", "quarter"])).to_csv(),
    "pandas row levels only": frame(PAIRS.set_names(["r", "s"]), NAMES).to_csv(),
    "pandas column levels only": frame(NAMES, PAIRS).to_csv(),
    "R write.csv": labelled(['"","V1","V2","V3"'], '"1"', '"2"', '"3"'),
    "R write.table": labelled(['"V1","V2","V3"'], '"1"', '"2"', '"3"', separator=" "),
    "R write.table unquoted": labelled(["V1,V2,V3"], 1, 2, 3, separator=" "),
    "R write.table numeric names": labelled(['"4","5","9"'], '"4"', '"5"', '"9"', separator="\t"),
    "R write.table unquoted codes": labelled(["30,11,21"], 30, 11, 21, separator=" "),
    "R write.table unquoted mixed codes": labelled(["11A,30,7"], "11A", 30, 7, separator=" "),
    "decimal codes": frame(["1.1", "1.2", "2.1"]).to_csv(),
    "R write.csv2": labelled(['"","a","b","c"'], *"abc", separator=";").replace(".", ","),
    "MATLAB save -ascii": saved(fmt="%16.7e", delimiter=""),
    "MATLAB save -tabs": saved(fmt="%16.7e", delimiter="\t", newline="\t\n"),
    "MATLAB comment": "% made by hand\n" + PLAIN,
    "Fortran": " 0.5D+00 -.125d1 0.3+001\n 4.0D-2 5. 6.5\n 7 1.0-400 1E-3\n",
    "spreadsheet": "\ufeffsep=;\r\n" + GERMAN.replace("\n", ";\r\n"),
    "spreadsheet title": "Table 1,,,\nYear,2020,,\n,,,\n" + labelled([",a,b,c"], *"abc") + ",,,\n",
    "spreadsheet margin": labelled([",Title,,,", ",,a,b,c"], ",a", ",b", ",c"),
    "spreadsheet merged cells": labelled([",,DE,,FR", ",,x,y,x"], "DE,x", ",y", "FR,x"),
    "spreadsheet decimal comma and spaces": GERMAN.replace(";", " "),
    "title": "The matrix of 2020\n" + PLAIN.replace(",", " "),
    "title and short header": "My table\n" + labelled(["a,b,c"], *"abc"),
    "trailing spaces": PLAIN.replace(",", " ").replace("\n", "  \n"),
    "old line ends": PLAIN.replace("\n", "\r"),
    "labels at the right": "x,y,z,\n" + "".join(f"{row},n{i}\n" for i, row in enumerate(ROWS)),
    "notes at the right": labelled([",a,b,c"], *"abc").replace("\n", ",checked\n"),
    "row of units": labelled(["sector,a,b,c", ",-,-,-"], *"abc"),
    "title that begins with a year": "2020 input output table\n" + PLAIN.replace(",", " "),
    "every label like a comment": labelled([",#1,#2,#3"], "#1", "#2", "#3"),
    "footnote": labelled([",a,b,c"], *"abc") + "# Source: ONS, 2020\n#provisional,,,\n",
    "R print": labelled(["[;1],[;2],[;3]"], "[1;]", "[2;]", "[3;]", separator=" ").replace(
        ";", ","
    ),
    "Markdown fence": f"```csv\n{PLAIN}```\n",
    "Markdown table": frame(list("abc")).to_csv(sep="|").replace("\n", "\n|---|--:|\n", 1),
    "Octave": "# Created by Octave\n# name: A\n# type: matrix\n# rows: 3\n# columns: 3\n" + saved(),
    "typeset minus": PLAIN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_matrix(sandbox, name):
    assert numbers(sandbox, SPELLINGS[name]).tolist() == A.tolist()
    assert numbers(sandbox, rewritten(sandbox, SPELLINGS[name])).tolist() == A.tolist()


def test_loose_spacing_and_long_numbers_are_read(sandbox):
    text = f"\n   2.{'0' * 59} 0\n\n \t\n  0   3.{'9' * 59}"
    assert numbers(sandbox, text).tolist() == [[2, 0], [0, 4]]


@pytest.mark.parametrize(
    "rows",
    [[[7]], [[0, 1], [1, 0]], [[1, 2], [3, 4], [5, 6]], [[1, 2, 3], [2, 5, 6]], [[0], [1], [2.5]]],
    ids=str,
)
def test_numbers_that_resemble_labels_stay_numbers(sandbox, rows):
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    assert numbers(sandbox, text).tolist() == rows


STEPS = np.arange(5.0)
POINTS = np.array([[0, 0], [3, 4], [0, 2], [7, 0]])
SYMMETRIC = {
    "min": np.minimum.outer(STEPS + 1, STEPS + 1),
    "Toeplitz": abs(STEPS - STEPS[:, None]),
    "distance": np.linalg.norm(POINTS - POINTS[:, None], axis=2),
    "Hilbert": 1 / (STEPS + STEPS[:, None] + 1),
    "kriging": np.array([[0, 1, 1], [1, 0.5, 0.25], [1, 0.25, 0.5]]),
}


@pytest.mark.parametrize("name", SYMMETRIC)
def test_equal_edges_of_a_symmetric_matrix_stay_numbers(sandbox, name):
    text = pd.DataFrame(SYMMETRIC[name]).to_csv(header=False, index=False, float_format="%.17g")
    assert np.array_equal(numbers(sandbox, text), SYMMETRIC[name])


@pytest.mark.parametrize(
    "text",
    [
        "#id\ta\tb\nx\t1.0\t2.0\ny\t3.0\t4.0\n",
        "# id,a,b\na,1.0,2.0\nb,3.0,4.0\n",
        "#id,7,5\n7,1.0,2.0\n5,3.0,4.0\n",
        ",5%,(2)\n5%,1.0,2.0\n(2),3.0,4.0\n",
    ],
)
def test_labels_that_resemble_comments_or_entries_are_kept(sandbox, text):
    for options in [(), ("--header-rows", 1)]:
        assert rewritten(sandbox, "# remark\n" + text, *options).decode().replace('"', "") == text


def test_a_comment_that_may_be_a_header_is_pointed_out(sandbox):
    for text in [saved(header="a b c"), labelled(["# id,x,y,z"], *"abc")]:
        comment = text.splitlines()[0]
        assert f"passed over line 1 ('{comment}')" in convert(sandbox, text, "b.csv").stderr
    assert rewritten(sandbox, "#a,b\n1,2\n", "--header-rows", 0) == b"1.0,2.0\n"


def test_options_that_contradict_a_file_are_refused(sandbox):
    assert "3 x 3, not as" in convert(sandbox, PLAIN, "a.npy", "--shape", "9x1", code=2).stderr
    assert "float32" in convert(sandbox, PLAIN, "a.f32", "--dtype", "float64", code=2).stderr
    convert(sandbox, PLAIN, "a.f32", "--shape", "3x3")


def test_only_quotes_keep_the_blanks_around_a_label(sandbox):
    assert rewritten(sandbox, ', a ," b "\nx,1,2\n') == b',a," b "\nx,1.0,2.0\n'


TWO_BY_TWO = [[0.5, 1.5], [2.5, 3.5]]
HALVES = pd.DataFrame(np.arange(12).reshape(6, 2) + 0.5, columns=["x", "y"])
BY_ID = HALVES.set_axis(pd.Index([907, 112, 530, 48, 771, 265], name="id"))
BY_SECTOR = HALVES.set_axis(pd.MultiIndex.from_product([["DE", "FR"], [1, 2, 3]], names=["r", "s"]))
NUMBERS_FOR_LABELS = [
    (BY_ID.to_csv(), "--label-columns 1", HALVES.values.tolist()),
    (BY_ID.to_csv(header=False), "--label-columns 1", HALVES.values.tolist()),
    (BY_ID.T.to_csv(index=False), "--header-rows 1", HALVES.T.values.tolist()),
    (BY_SECTOR.to_csv(), "--label-columns 2", HALVES.values.tolist()),
    (BY_SECTOR.T.to_csv(), "--header-rows 2", HALVES.T.values.tolist()),
    ("0,1\n0.5,1.5\n2.5,3.5\n", "--header-rows 1", TWO_BY_TWO),
    ("sector,2019,2020\na,0.5,1.5\nb,2.5,3.5\n", "--header-rows 1", TWO_BY_TWO),
    ("id,a,b\n7,0.5,1.5\n9,2.5,3.5\n", "--label-columns 1", TWO_BY_TWO),
    ("0,0.5,1.5\n1,2.5,3.5\n", "--label-columns 1", TWO_BY_TWO),
    ("id,y\n11,0.5\n12,1.5\n20,2\n", "--label-columns 1", [[0.5], [1.5], [2]]),
    ("sector,0\na,0.5\nb,1.5\n", "--header-rows 1", [[0.5], [1.5]]),
    ("sector,2019,2020\na,5,3\nb,2,9\n", "--header-rows 1", [[5, 3], [2, 9]]),
    ("sector,2020,2019\na,5,3\n", "--header-rows 1", [[5, 3]]),
    ("sector,11,21\na,5,3\nb,2,9\nc,1,1\n", "--header-rows 1", [[5, 3], [2, 9], [1, 1]]),
    (pd.Series([0.5, 1.0]).to_csv(index=False), "--header-rows 1", [[0.5], [1]]),
    ("0,21,11\n21,.5,1.5\n11,2.5,3.5\n", "--header-rows 1", TWO_BY_TWO),
    ("0 1.0e0 2.0e0\n1.0e0 .5 1.5\n2.0e0 2.5 3.5\n", "--header-rows 1", TWO_BY_TWO),
]
AMBIGUOUS = [
    (",0.1,0.2\n0.1,0.5,1.5\n0.2,1.5,3.5\n", "--header-rows 1", [[0.5, 1.5], [1.5, 3.5]]),
    ("0.1,x,0.5,1.5\n0.2,y,2.5,3.5\n", "--label-columns 2", TWO_BY_TWO),
    (",,a\nx,0.1,0.5\ny,0.2,2.5\n", "--label-columns 2", [[0.5], [2.5]]),
    (",a,b\na,5%,2\nb,3%,4\n", "--label-columns 2", [[2], [4]]),
    ('a,"$1,200",2\nb,3 \u20ac,4\n', "--label-columns 2", [[2], [4]]),
    (",a,b\nx,(1.5),(2)\ny,1,2\n", "--header-rows 2", [[1, 2]]),
    ("5%,10%\n0.5,1.5\n2.5,3.5\n", "--header-rows 1", TWO_BY_TWO),
    ("30 11\n7 0.5 1.5\n5 2.5 3.5\n", "--header-rows 1", TWO_BY_TWO),
    ("0.5:1.5\n2.5:3.5\n", "--delimiter :", TWO_BY_TWO),
    ("1,234;2\n3;4\n", "--decimal comma", [[1.234, 2], [3, 4]]),
    ("1,234;2\n3;4\n", "--decimal point", [[1234, 2], [3, 4]]),
    ("1.234;2\n3;4\n", "--decimal comma", [[1234, 2], [3, 4]]),
    ("1.234;2,5\n3;4\n", "--decimal comma", [[1234, 2.5], [3, 4]]),
    ("1,05\n2,5\n", "--decimal comma", [[1.05], [2.5]]),
]


@pytest.mark.parametrize(("text", "option", "expected"), NUMBERS_FOR_LABELS)
def test_numbers_that_nothing_shows_to_be_labels_are_read_and_counted(
    sandbox, text, option, expected
):
    name, count = option.split()
    thing = {"--header-rows": "header row", "--label-columns": "label column"}[name]
    assert f", {int(count) - 1} {thing}" in convert(sandbox, text, "a.npy").stderr
    assert f", {count} {thing}" in convert(sandbox, text, "a.npy", name, count).stderr
    assert sandbox.load("a.npy").tolist() == expected


@pytest.mark.parametrize(("text", "option", "expected"), AMBIGUOUS)
def test_ambiguity_names_the_option_that_settles_it(sandbox, text, option, expected):
    assert option.split()[0] in convert(sandbox, text, "a.npy", code=2).stderr
    assert numbers(sandbox, text, *option.split()).tolist() == expected


@pytest.mark.parametrize("bad", ["", "nan", "-Inf", "NA", "#DIV/0!", "1e999", "1.5x", "(2)"])
def test_a_bad_cell_is_named_wherever_it_is(sandbox, bad):
    for header, labels in [("", [""] * 3), (",a,b,c\n", ["a,", "b,", "c,"])]:
        for row, column in [(0, 0), (0, 2), (1, 0), (2, 2)]:
            cells = [line.split(",") for line in ROWS]
            cells[row][column] = bad
            text = header + "".join(labels[i] + ",".join(cells[i]) + "\n" for i in range(3))
            message = convert(sandbox, text, "a.npy", code=2).stderr
            assert f"row {row + 1}, column {column + 1} is" in message, text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3\n", "row 2, column 2 is missing"),
        ("a,1\nb,2,3\nc,4,5\n", "row 1, column 2 is missing"),
        ("1,2\n" * 70 + "1,2,3\n", "line 71: row 71, column 3 is '3'"),
        ("a,b,c\n1,2,\n3,4,\n", "row 1, column 3 is empty"),
        (",a,b\nx,,\ny,1,2\n", "row 1, column 1 is empty"),
        (",a,b\nx,1,2\ny,3,4\nSource: ONS,,\n", "only 'Source: ONS'; put # before it"),
        ("1,2\n3,4\nSource: ONS\n", "only 'Source: ONS'; put # before it"),
        (",1.1,1.2\n7.1,1,2\n7.2,3,4\n", "like a corner"),
        ("30 11\n7 0.5 1.5\n5 2.5 3.5\n", "line 1: row 1, column 3 is missing"),
        ('v\n1.5\n""\n2.5\n', "row 2, column 1 is empty"),
        (";a;b\na;5%;2%\nb;3%;4%\n", "line 2: row 1, column 1 is '5%'"),
        ("# only a comment\n", "no rows"),
        ("1,2\n3,\x1b[2J\n", "'?[2J'"),
        (PLAIN.encode("utf-16-le"), "NUL bytes"),
        (bytes(range(64)), "--shape"),
    ],
    ids=range(15),
)
def test_a_broken_table_is_refused(sandbox, text, cause):
    assert cause in convert(sandbox, text, "a.npy", code=2).stderr


def test_rows_and_lines_are_counted_across_pieces(sandbox):
    labels = [f'row\n"{i}"' for i in range(9000)]
    table = pd.DataFrame(random_matrix(9000, 5), labels, list("abcde"))
    text = table.to_csv(lineterminator="\r\n")
    back = io.BytesIO(rewritten(sandbox, text, "--threads", 3))
    assert pd.read_csv(back, index_col=0, float_precision="round_trip").equals(table)
    message = convert(sandbox, text + "last,1,2,x,4,5\r\n", "a.npy", "--threads", 3, code=2).stderr
    assert "line 18002: row 9001, column 3" in message


def test_rows_longer_than_a_piece_are_read(sandbox):
    a = np.arange(300000.0).reshape(2, -1) + 0.5
    text = "".join(" ".join(map(str, row)) + "\n" for row in a.tolist())
    assert np.array_equal(numbers(sandbox, text), a)


@pytest.mark.parametrize(
    "name", ["default labels", "levels", "named levels", "tabs", "row levels only", "no index"]
)
def test_a_pandas_table_is_written_as_pandas_wrote_it(sandbox, name):
    text = SPELLINGS[f"pandas {name}"]
    assert rewritten(sandbox, text).decode().replace('"NA"', "NA") == text


def test_a_lone_label_with_a_space_reads_back(sandbox):
    assert rewritten(sandbox, "year 3\t\n4.5\t\n") == b'"year 3"\n4.5\n'


def test_labels_pass_through_as_bytes(sandbox):
    text = b",caf\xe9,100%\ncaf\xe9,1.0,2.0\n100%,3.0,4.0\n"
    assert rewritten(sandbox, text) == text
    assert rewritten(sandbox, b"\xfe\xff,1.0\n") == b"\xfe\xff,1.0\n"
    assert "drops the labels" in convert(sandbox, text, "a.npy").stderr
    assert "note" not in convert(sandbox, PLAIN, "a.npy").stderr


def test_totals_are_pointed_out(sandbox):
    assert "row, 'Total'" in convert(sandbox, ",a\nx,1\nTotal,1\n", "b.csv").stderr


def test_formulas_stay_text_and_read_back_unchanged(sandbox):
    labels = ["=1+1", "@x", "-y", "+z", "a;=b", "'quoted", "-1"]
    table = pd.DataFrame(np.eye(7), labels, labels)
    once = rewritten(sandbox, table.to_csv())
    header = next(csv.reader(io.StringIO(once.decode())))
    assert header[1:] == ["'=1+1", "'@x", "'-y", "'+z", "a;=b", "'quoted", "-1"]
    assert b'"a;=b"' in once
    assert rewritten(sandbox, once) == once


def test_the_separator_is_kept_unless_the_extension_says_otherwise(sandbox):
    for name, first_row in [("b.csv", "0,5;-1,25;3,0"), ("b.tsv", "0.5\t-1.25\t3.0")]:
        convert(sandbox, GERMAN, name)
        assert (sandbox / name).read_text().splitlines()[0] == first_row
    sandbox.invctl("convert", "b.tsv", "-o", "c.csv")
    assert (sandbox / "c.csv").read_text().startswith("0.5,-1.25,3.0\n")
    assert rewritten(sandbox, "1,234;2\n", "--decimal", "comma") == b"1,2340;2,0\n"
