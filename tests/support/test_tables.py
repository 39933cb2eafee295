import re

import pytest

from drmg.support import tables
from drmg.support.extras import import_extra
from drmg.support.tables import Kind, read_csv

REQUIRED = {"step": Kind.INTEGER, "next_state": Kind.LABEL, "reward_*": Kind.NUMBER}
HEADER = "step,next_state,reward_0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_csv(tmp_path / "t.csv", REQUIRED, {"terminated": Kind.FLAG}, **options)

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
        (HEADER, "nothing below it"),
        ("step,reward\n0,1", "line 1: the header has no column next_state"),
        ("step,next_state,reward_1,reward_2\n0,0,1,1", "no column reward_0"),
        ("step,next_state,reward,Reward 0\n0,0,1,1", "both 'reward' and 'Reward 0'"),
        ("step,next_state,reward,colour\n0,0,1,1", "unknown column 'colour'"),
        (f"title\n{HEADER}\n0,,1", "line 4, column next_state: the cell is empty"),
        (f"{HEADER}0,0", "line 2, column reward_0: the cell is empty"),
        (f'{HEADER}0,"a\nb",1\n0.5,0,1', "line 4, column step: '0.5' is not a whole number"),
        (f"{HEADER}0,0,nan", "'nan' is not a finite number"),
        (f"{HEADER}0,0,1e999", "'1e999' is not a finite number"),
        (f"{HEADER}0,0,0,5", "line 2: '5' stands in a column that the header does not name"),
        (f'{HEADER}0,0,"1,250"', "'1,250' is ambiguous"),
        ("step;next_state;reward\n0;0;0,5\n0;0;1.250", "line 3, column reward_0: '1.250' is ambiguous"),
        ("step\tnext_state\treward\n0\t0\t1.250", "'1.250' is ambiguous"),
        (f'{HEADER}0,"' + "0,0,1\n" * 30_000, "line 2: field larger than"),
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


def test_labels_and_lines_carry_across_batches(read):
    count = 2 * tables.BATCH_LINES + 1
    table = read(HEADER + "".join(f"{at},s{at % 7},0\n" for at in range(count)))
    assert table["next_state"].tolist() == [at % 7 for at in range(count)]
    assert str(table.error(count - 1, "step", "is odd")).endswith(f"line {count + 1}, column step: {count - 1} is odd")


def test_other_encodings_and_large_files_are_refused(read, monkeypatch):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(f"{HEADER}0,café,1", "cp1252")
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="the limit for a table is 10"):
        read(HEADER)


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(ModuleNotFoundError, match=re.escape('pip install ".[tea]"')):
        import_extra("drmg.teapot", "tea")
