"""`retinue eval`: its arithmetic, its order of runs, and both modes on a stack of its own."""

import json
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue.cli.evaluation import trials, workload
from retinue.core.errors import InvalidArgument
from retinue.core.statistics import intervals
from retinue.models.scripted import Say
from retinue.runtime.settings import Settings
from tests.support.stack import LocalStack

pytestmark = pytest.mark.slow


QUESTION = 'task = "Où?"\ncheck = "true"\n'


@pytest.fixture
def evaluate(models, tmp_path):
    stack = LocalStack(tmp_path / "home", models.server.url)

    def run(*arguments, **settings):
        command, variables = stack.command("eval", *arguments, **settings)
        return subprocess.run(command, env=variables, capture_output=True, text=True, cwd=tmp_path)

    return run


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (6, 2.571), (7, 2.447), (11, 2.228), (31, 2.042)])
def test_the_interval_of_a_mean_follows_students_table(count, t):
    # These have a mean and a standard error of 1.
    assert intervals.of_mean([count] + [0] * (count - 1)) == pytest.approx((1 - t, 1 + t), abs=0.002)


def test_one_pair_has_no_interval_and_few_passes_prove_little():
    assert intervals.of_mean([3]) is None
    assert intervals.of_share(3, 3) == pytest.approx((0.4385, 1), abs=0.0001)
    assert intervals.of_share(0, 10) == pytest.approx((0, 0.2775), abs=0.0001)


@given(st.integers(1, 5), st.integers(1, 5))
def test_every_arm_runs_every_workload_and_goes_first_equally_often(workloads, arms):
    runs = list(trials.rotation(range(workloads), range(arms), rounds=arms))
    assert len(runs) == len(set(runs)) == workloads * arms * arms
    assert Counter(arm for _, _, arm in runs[::arms]) == dict.fromkeys(range(arms), workloads)


def test_an_arm_that_is_unknown_or_lacks_its_model_is_refused():
    assert [arm.name for arm in trials.arms_named(["all", "baseline"], False)] == ["baseline", "all"]
    with pytest.raises(InvalidArgument, match="no arm filtering; the arms are baseline"):
        trials.arms_named(["filtering"], True)
    with pytest.raises(InvalidArgument, match="decision_model"):
        trials.arms_named(["decisions"], False)


def test_a_workload_reads_the_same_with_a_byte_order_mark_and_crlf(tmp_path):
    path = tmp_path / "own.toml"
    path.write_text(QUESTION, encoding="utf-8-sig", newline="\r\n")
    assert workload.load([str(path)]) == [workload.Workload(name="own", task="Où?", check="true")]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (QUESTION.encode("utf-16"), "not TOML in UTF-8"),
        (b'task = "Go."\n', "check: Field required"),
        (f'{QUESTION}set_up = ""'.encode(), "set_up: Extra inputs"),
    ],
)
def test_a_bad_workload_is_refused_with_its_cause(tmp_path, saved, cause):
    (tmp_path / "own.toml").write_bytes(saved)
    with pytest.raises(InvalidArgument, match=cause):
        workload.load([str(tmp_path / "own.toml")])


@pytest.mark.long
def test_replayed_with_all_on_requests_shrink_by_30_percent_and_every_check_passes(evaluate):
    done = evaluate("--arm", "all", "--json")
    assert done.returncode == 0, done.stderr
    arms = json.loads(done.stdout)["arms"]
    assert arms["all"]["passed"] == arms["baseline"]["passed"] == len(workload.load([])) >= 6
    assert arms["all"]["figures"]["input"]["change"] <= -0.3


def test_a_live_run_is_priced_as_the_installation_is():
    pricing = {"currency": "USD", "prices": {"p:m": {"input": 1, "output": 2}}}
    assert pricing.items() <= trials.live_settings(Settings(**pricing)).items()


def test_live_counts_what_the_provider_reports_and_a_failed_check_fails_the_command(evaluate, models):
    model, answers = models.new(), iter(["Paris.", "Paris.", "Lyon.", "Paris."])
    sizes = iter([1000, 900, 700, 1000])
    model.script = lambda seen: Say(next(answers), usage=(next(sizes), 5))
    done = evaluate("question", "--live", "--rounds", "2", "--arm", "all", RETINUE_MODEL=model.name)
    models.drop(model)

    assert done.returncode == 1, done.stderr
    table = " ".join(done.stdout.split())
    assert "baseline 2 2,000 2,000 10 unavailable 2/2 [34%, 100%]" in table
    assert "1,600 (-20.0%)" in table
    assert "-200 [-1,471, +1,071]" in table
    assert "question all 1 answered" in table
    assert "the answer lacks Paris" in table
