import pytest
from click.testing import CliRunner

from pipeline.cli.main import main
from pipeline.errors import UserError
from pipeline.labels import Labels
from pipeline.task import load_task

SMALLEST = 'name = "t"\ninstruction = "Which?"\nlabels = ["a", "b"]\n'


def load(tmp_path, text):
    (tmp_path / "task.toml").write_text(text, encoding="utf-8")
    return load_task(tmp_path / "task.toml")


def test_smallest_task_has_a_capped_budget(tmp_path):
    task = load(tmp_path, "\ufeff" + SMALLEST)
    assert task.labels == {"a": "", "b": ""}
    assert (task.budget.share, task.budget.caps) == (0.1, {"day": 10_000})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALLEST + "[budget]\nper_days = 5", "budget: unknown key 'per_days'; did you mean 'per_day'"),
        (SMALLEST + "[budget]\nshare = 10", "budget.share"),
        (SMALLEST + "[budget]", "at least one"),
        (SMALLEST + 'preset = "fsat"', "did you mean 'fast'"),
        (SMALLEST.replace('"b"', '"A"'), "given twice"),
        (SMALLEST.replace(', "b"', ""), "labels"),
        (SMALLEST + "oops", "line 4|end of document"),
    ],
)
def test_faults_name_their_key(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, text)


def test_init_writes_a_valid_task_and_never_overwrites(tmp_path):
    path = tmp_path / "task.toml"
    assert CliRunner().invoke(main, ["init", str(path)]).exit_code == 0
    assert load_task(path).name == "tickets"
    assert "exists" in CliRunner().invoke(main, ["init", str(path)]).output


@pytest.mark.parametrize(
    ("answer", "index"),
    [
        ("card_arrival", 0),
        (' "Card Arrival".', 0),
        ("a+", 1),
        ("A-", 2),
        ("A", 3),
        ("card", None),
        ("not A", None),
        ("", None),
    ],
)
def test_only_a_whole_label_is_a_label(answer, index):
    assert Labels(["card_arrival", "A+", "A-", "A"]).find(answer) == index
