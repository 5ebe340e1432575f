import pytest
from click.testing import CliRunner

from driftcache.cli.main import main
from driftcache.common.errors import UserError
from driftcache.task.file import load_task
from driftcache.task.labels import Labels
from driftcache.task.presets import PRESETS
from driftcache.task.unused import unused_settings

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
        (SMALLEST.replace('"a", "b"', '"billing”, “bug", "sales"'), "labels, entry 1: two entries are read as one"),
        (SMALLEST.replace('"b"', """"can't pay', 'bug\""""), "labels, entry 2: two entries"),
        (SMALLEST.replace('["a", "b"]', '{a = "one”, b = “two", c = ""}'), "labels.a: two entries"),
        (SMALLEST + 'costly_labels = ["a”,“b"]', "costly_labels, entry 1: two entries"),
        (SMALLEST + '[input]\ncarry_fields = ["user”, “shop"]', "input.carry_fields, entry 1: two entries"),
        (SMALLEST.replace('"b"', "“b”"), "line 3.*curly quotes"),
        (SMALLEST + '[budget]\nmoney = 5\n[teacher]\nkind = "python"\ninput_price = 1\noutput_price = 1', "per_call"),
        (SMALLEST.replace("name = ", "name =\u00a0"), "line 1.*non-breaking"),
        (f"```toml\n{SMALLEST}```", "Markdown fence"),
        (SMALLEST.replace('"t"', '"café"'), "name: it names Kafka topics"),
        (SMALLEST + "oops", "line 4|end of document"),
    ],
)
def test_faults_name_their_key(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "label", ["can't pay", "billing, refunds", "parents', children's", "says “yes”, “no”", "'up', 'down'", "5″, 6″"]
)
def test_honest_quotes_and_commas_load(tmp_path, label):
    assert list(load(tmp_path, SMALLEST.replace('"b"', f'"{label}"')).labels) == ["a", label]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("[student]\nmu = 0.1\nwindow = 9\nshed_load = false", ["window", "mu"]),
        ('preset = "online-cascade"\n[student]\nmu = 0.1\nshortcut_tolerance = 0', ["shortcut_tolerance"]),
        ("[policy]\nthreshold = 0.2\nz = 1\nsmoothing = 0.5", ["threshold", "z"]),
        ('preset = "neural-caching"\n[policy]\nthreshold = 2', []),
        ('[policy]\nname = "random"\nrule = "fixed"\nthreshold = 2', ["rule", "threshold"]),
        ('[student]\ntiers = [{kind = "encoder", model = "m", rank = 4, quantise = false}]', ["rank"]),
        ('[student]\nkind = "retrained"\ntiers = [{kind = "lora", model = "m", rank = 4, cost = 2}]', ["cost"]),
        ('[policy]\nencoder = {kind = "encoder", model = "m"}', ["encoder"]),
        ('[policy]\nname = "coreset"\nencoder = {kind = "encoder", model = "m", epochs = 2}', ["epochs"]),
        ("[budget]\nper_day = 10\nevents = 100", ["events"]),
        ("[budget]\nshare = 0.1\nevents = 100", []),
        ("[budget]\ncalls = 10\nevents = 100", []),
        ('[teacher]\nfunction = "a:b"', ["function"]),
        *((f'preset = "{preset}"', []) for preset in PRESETS),
    ],
)
def test_settings_that_do_nothing_are_named(tmp_path, text, keys):
    assert [sentence.split("`")[1] for sentence in unused_settings(load(tmp_path, SMALLEST + text))] == keys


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
