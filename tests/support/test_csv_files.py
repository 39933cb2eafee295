import gzip
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from drmg.support.csv_files import writing
from drmg.support.csv_files.columns import Schema
from drmg.support.csv_files.fields import Kind
from drmg.support.csv_files.reading import read_csv
from drmg.support.csv_files.text import CsvText
from drmg.support.decoding import decode
from drmg.support.importing import import_extra

REQUIRED = {"step": Kind.INTEGER, "next_state": Kind.LABEL, "reward_*": Kind.NUMBER}
HEADER = "step,next_state,reward_0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_csv(tmp_path / "t.csv", Schema(REQUIRED, {"terminated": Kind.FLAG}, {}, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "step,next_state,reward_0,reward_1,terminated\n0,a b,0.5,-1.25,true\n1,7,1e3,0,0",
        "\ufeffStep;Next State;Reward 0;REWARD-1;Terminated\r\n0;a b;0,5;-1,25;TRUE\r\n1;7;1,0E+03;0;FALSE\r\n",
        "step\tnext_state\treward_0\treward_1\tterminated\r0\ta b\t0,5\t-1,250\tyes\r1\t7\t1000\t0\tno\r",
        'Step, by "step\n\nstep , next_state,reward_0,reward_1,terminated,,\n 0, a b ,.5, -1.25,1,,\n,,\n1,7,1000,0,0',
        '"","terminated","reward_1","reward_0","next_state","step"\n1,1,"-1,25","0,5",a b,0\n2,0,0,1000,7,1',
        "step,next_state,reward_0,reward_1,terminated,Notes\n0.0,a b,50%,\N{MINUS SIGN}1.25,1,x\n1.0,7.0,+1000,0,0",
        'Unnamed: 0,step,next_state,reward_0,reward_1,terminated\n0,0,"a b" ,1/2,-5/4,1\n1,1,7,1000,0,"0" ',
        "# step,next_state,reward_0,reward_1,terminated\n0,a b,0.5,-1.25,1\n1,7,1000,0,0",
        '# step next_state reward_0 reward_1 terminated\n0 "a b" 5.0e-01 -1.250 1\n1  7.0e+00 1000 0 0',
        '# step,next_state,reward_0,reward_1,terminated\n0 "a b" 0.5 -1.25 1.000e+00\n1 7 1000 0 0.000e+00',
        'step;next_state;reward_0;reward_1;terminated\n0;"a b";0.5;-1.25;True\n1;7;1000;0;False\n',
        'step,next_state,reward_0,reward_1,terminated\n0,a b,0.5,-1.25,1\n"","","","",""\n1,7,1000,0,0\n\xa0,,,,\n',
        '# step,step,next_state,reward_0,reward_1,terminated,note\n9,0,a b,0.5,-1.25,1,"a,\nb"\n9,1,7,1000,0,0',
    ],
)
def test_every_way_of_saving_gives_the_same_columns(read, text):
    table = read(text)
    assert table["step"].tolist() == [0, 1]
    assert table.labels["next_state"] == ["a b", 7]
    assert table["reward_*"].tolist() == [[0.5, -1.25], [1000, 0]]
    assert table["terminated"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        ("0,calm,0.5\n1,storm,1", "has no header"),
        ("t,sp,r\n0,1,0", "line 1: the headings t, sp, r are all unknown, so rename them; the columns are step, next_"),
        ("The log of my first run\nt;sp;r\n0;1;0,5", "line 2: the headings t, sp, r are all unknown"),
        ("t sp r\n0 1 0", "line 1: the headings t, sp, r are all unknown"),
        (HEADER, "nothing below it"),
        ("step,reward\n0,1", "line 1: the header has no column next_state, only step, reward;"),
        ("step,next_state,reward_1,reward_2\n0,0,1,1", "no column reward_0"),
        ("step,next_state,reward,Reward 0\n0,0,1,1", "both 'reward' and 'Reward 0'"),
        ("step,next_state,reward,colour\n0,0,1,1", "unknown column 'colour'"),
        (f"title\n{HEADER}\n0,,1", "line 4, column next_state: the field is empty"),
        (f"{HEADER}0,0", "line 2, column reward_0: the field is empty"),
        (f'{HEADER}0,"a\nb",1\n0.5,0,1', "line 4, column step: '0.5' is not a whole number"),
        (f"{HEADER}0,0,1\n0,0,1\x005", "line 3: a zero byte"),
        (f"{HEADER}0,0,1\r0,0,x\r\n", "line 3, column reward_0: 'x' is not"),
        (f"{HEADER}0,0,True", "'True' is not a finite number"),
        (f"{HEADER}{2**53},0,1", "'9007199254740992' is not a whole number"),
        (f"{HEADER}0,0,1,1\n0,0", "line 2: '1' stands in a column"),
        (f'{HEADER}0,0,0.5\n0,0,"0,5"', "line 3, column reward_0: '0,5' is ambiguous"),
        ('step,next_state,reward_0,reward_1\n0,0,0.5,"0,5"', "column reward_1: '0,5' is ambiguous"),
        ("step next_state reward note\n0  1 5", "line 2: a field is missing"),
        (f"{HEADER}0,0,nan", "'nan' is not a finite number"),
        (f"{HEADER}0,0,1e999", "'1e999' is not a finite number"),
        (f"{HEADER}0,0,0,5", "line 2: '5' stands in a column that the header does not name"),
        (f'{HEADER}0,0,"1,250"', "'1,250' is ambiguous"),
        ("step;next_state;reward\n0;0;0,5\n0;0;1.250", "line 3, column reward_0: '1.250' is ambiguous"),
        ("step\tnext_state\treward\n0\t0\t1.250", "'1.250' is ambiguous"),
        (f'{HEADER}0,"' + "0,0,1\n" * 30_000, "line 2: field larger than"),
        (f"{HEADER}0,0,1/0", "'1/0' is not a finite number"),
        (f"{HEADER}0,0,1_0", "'1_0' is not a finite number"),
        (f'{HEADER}0,0,"1', "line 2: unexpected end of data; is a quotation mark left open?"),
        ('step,next_state,reward,note\n0,0,1,"see\n1,0,1,\n', "line 2: unexpected end of data"),
        ('step,next_state,reward,note\n0,0,1,"see\n1,0,1,"ok"\n', "line 2: ',' expected after"),
        ('step,next_state,reward,note\n0,0,1,"see\n1,0,1,5"\n2,0,1,', "line 2: a field holds further lines"),
        ("step next_state reward note\n0 1 5", "line 2: a field is missing"),
        ("step,next_state,reward,terminated\n0,0,1,2", "'2' is not true, false"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_place_and_the_value(read, text, message):
    with pytest.raises(ValueError, match=r"t\.csv.*" + re.escape(message)):
        read(text)


def test_other_columns_can_be_skipped_but_slips_cannot(read):
    assert read("step,next_state,reward,colour\n0,0,1,red", ignore_others=True).get("terminated") is None
    with pytest.raises(ValueError, match="did you mean 'terminated'"):
        read("step,next_state,reward,terminatd\n0,0,1,1", ignore_others=True)


def test_labels_and_lines_hold_in_a_long_file(read):
    count = 10_000
    table = read(HEADER + "".join(f"{at},s{at % 7},0\n" for at in range(count)))
    assert table["next_state"].tolist() == [at % 7 for at in range(count)]
    assert str(table.error(count - 1, "step", "is odd")).endswith(f"line {count + 1}, column step: {count - 1} is odd")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("spare", [0, 2])
def test_blank_rows_and_empty_columns_are_left_to_pandas(read, monkeypatch, delimiter, spare):
    monkeypatch.delattr(CsvText, "evened")
    rows = ["step,next_state,reward_0,note", "", "0,a,1", ",,,", " ", '1,"b c",2,x', "", "", "2,a,3,", ",,,"]
    table = read("".join(f"{row}{',' * spare}\r\n" for row in rows).replace(",", delimiter))
    assert table["reward_0"].tolist() == [1, 2, 3]
    assert table.lines.tolist() == [3, 6, 9]


def test_pandas_reads_a_file_as_the_check_of_each_line_does(read, monkeypatch):
    def outcome(text):
        try:
            table = read(text)
        except ValueError as error:
            return str(error)
        return table.lines.tolist(), table.labels, {name: own.tolist() for name, own in table.columns.items()}

    random, texts = np.random.default_rng(0), []
    usual = ["0,a,1", "1,b,2,x", "2,7,3,", '3,"c,d",4,"y"', "", ",", ",,,,,", "  "]
    odd = ["4,a", "5", '""', ",a,1", "6,a,,", "7,a,1,x,y", '8,a,1,"x\n\ny"', '9,"a,1', " 1,a,2", "\xa0", "1,a,2\r3,b,4"]
    for _ in range(300):
        spare, delimiter = "," * random.integers(3), random.choice([",", ";", "\t", " "])
        rows = [random.choice(usual if random.random() < 0.85 else odd) for _ in range(random.integers(6))]
        rows = [HEADER.strip() + ",note" + spare, *(row + spare * (random.random() < 0.9) for row in rows)]
        texts.append("\n".join(rows).replace(",", delimiter))
    quick = list(map(outcome, texts))
    monkeypatch.setattr(CsvText, "even_lines", lambda *_: None)
    for text, found in zip(texts, quick, strict=True):
        assert found == outcome(text), text


@pytest.mark.parametrize(
    ("fields", "labels"),
    [
        (["7", "+7", "-3"], [7, -3]),
        (["7", "007"], [7, "007"]),
        (["7"] * 20_000 + ["07"], [7, "07"]),
        (["7", '"-07"'], [7, "-07"]),
        (["1000", "1e3", "1000.0"], [1000, "1e3"]),
        (["0.5", "0.50"], ["0.5", "0.50"]),
        (["True", "TRUE"], ["True", "TRUE"]),
        (["NA", "nan", "None"], ["NA", "nan", "None"]),
        (["1", "9007199254740993"], [1, "9007199254740993"]),
    ],
)
def test_labels_that_pandas_would_convert_keep_their_spelling(read, fields, labels):
    assert read(HEADER + "".join(f"0,{field},1\n" for field in fields)).labels["next_state"] == labels


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), ("\t", ".")])
def test_numbers_are_written_and_read_with_every_bit(read, delimiter, mark):
    generator = np.random.default_rng(0)
    rewards = generator.normal(size=writing.BATCH_LINES + 1) * 10.0 ** generator.integers(
        -20, 20, writing.BATCH_LINES + 1
    )
    zeros = np.zeros(len(rewards), dtype=int)
    text = "".join(writing.csv_parts(HEADER.strip().split(","), [zeros, zeros, rewards]))
    assert text.splitlines()[1:] == [f"0,0,{reward!r}" for reward in rewards.tolist()]
    assert read(text.replace(",", delimiter).replace(".", mark))["reward_0"].tolist() == rewards.tolist()


def test_mixed_fields_are_written_as_they_are():
    parts = writing.csv_parts(["a", "a", "b,c"], [[1, 0.5], [None, 'x"y'], np.array([np.nan, 2])])
    assert "".join(parts) == 'a,a,"b,c"\n1,,nan\n0.5,"x""y",2.0\n'


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "Int64", "Float64"])
def test_a_numeric_data_frame_does_not_go_through_text(monkeypatch, dtype):
    for parser in ("_value", "_label"):
        monkeypatch.delattr(f"drmg.support.csv_files.fields.{parser}")
    frame = pd.DataFrame({"step": [0, 1], "next_state": [9, 4], "reward": [3, 2], "done": [0, 1]})
    table = read_csv(frame.astype(dtype), Schema(REQUIRED, {"done": Kind.FLAG}, {}))
    assert table.labels == {"next_state": [9, 4]}
    assert [each.tolist() for each in table.columns.values()] == [[0, 1], [0, 1], [3, 2], [False, True]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_give_the_same_text(read, encoding):
    for name in ("é", "café", "€5", "±1", "°C", "ÀÉÎ", "“a”", "ééééé", "# é", "coding: cp1252 é"):
        for text in (name, f"state,action,next_state,probability,reward\n{name},go,{name},1,1\n", f"{name},1\n" * 20):
            assert decode(text.encode(encoding), "file") == text
        assert read(f"{HEADER}0,{name},1", encoding).labels["next_state"] == [name]


def test_what_is_no_text_is_refused():
    with pytest.raises(ValueError, match="file is not text in UTF-8"):
        decode(b"a\x81\x8d", "file")


def test_the_limit_is_on_the_unpacked_size(read, tmp_path, monkeypatch):
    text, path, schema = HEADER + "0,0,1\n" * 100, tmp_path / "t.csv.gz", Schema(REQUIRED, {}, {})
    path.write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr("drmg.support.csv_files.text.MAX_BYTES", len(text))
    assert read_csv(path, schema)["reward_0"].sum() == 100
    monkeypatch.setattr("drmg.support.csv_files.text.MAX_BYTES", len(text) - 1)
    for too_large in (lambda: read_csv(path, schema), lambda: read(text)):
        with pytest.raises(ValueError, match=f"the limit for a table is {len(text) - 1}"):
            too_large()
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read_csv(path, schema)


@pytest.mark.parametrize("wide", [0, 1])
def test_one_wide_line_takes_little_memory(read, wide):
    read(f"{HEADER}0,0,1")
    lines = [HEADER.strip(), *["0,0,1"] * 2000]
    lines[wide] += "," * 20_000
    tracemalloc.start()
    table = read("\n".join(lines))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["reward_0"].sum() == 2000
    assert peak < 10e6  # padding every line to that width takes 320 MB


def test_short_lines_are_not_filled_up_to_a_wide_header(read):
    read(f"{HEADER}0,0,1")
    text = "step,next_state," + ",".join(f"reward_{at}" for at in range(1000)) + "\n0,0,1" * 10_000
    tracemalloc.start()
    with pytest.raises(ValueError, match="line 2, column reward_1: the field is empty"):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # filled up, the text alone takes 30 MB


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(ModuleNotFoundError, match=re.escape('pip install ".[tea]"')):
        import_extra("drmg.teapot", "tea")
