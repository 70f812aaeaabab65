"""A pod for each workspace, with two replicas of execution and no shared volume."""

import re
import statistics

import pytest

from tests.cluster.release import COMPLETED, PSQL, image, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1800)]
IDLE_SECONDS, START_SECONDS = 20, 45
UNTIL_RELEASED = "echo begun >> effects; until test -e go; do sleep 0.2; done; echo ended >> effects"
HOG = "python3 -c 'held = [bytes([1]) * 2**24 for _ in range(64)]'"


@pytest.fixture(scope="module")
def release(namespace):
    def profile(**pod):
        return {"pod": {"storage_class": namespace.namespace, "volume_gib": 2} | pod}

    model = f"retinue-scripted.{namespace.namespace}.svc:8000"
    profiles = {
        "default": profile(),
        "small": profile(resources={"limits": {"memory": "128Mi"}}),
        "own-image": profile(image="{repository}:{tag}".format(**image("TEST_IMAGE"))),
        "no-image": profile(image="Not-A-Name"),
        "no-node": profile(node_selector={"no-such": "label"}),
        "no-runtime": profile(runtime_class="no-such-runtime"),
        "online": profile() | {"allow_hosts": [model]},
    }
    settings = {
        "workspaces": {"idle_seconds": IDLE_SECONDS, "start_seconds": START_SECONDS},
        # Shorter than a pod may take to start, as by default.
        "server": {"call_seconds": START_SECONDS - 10},
        "execution": {"profiles": profiles},
        "plans": {"default": {}, "tight": {"workspace_pods": 1, "workspace_disk_gib": 4}},
    }
    values = {
        "workspaces": {"mode": "pods", "image": image("TEST_WORKSPACE_IMAGE")},
        "roles": {"execution": {"replicas": 2}},
        "settings": settings,
    }
    namespace.deploy("install", values, *namespace.bundled(volumes=48))
    namespace.start_driver()
    return namespace


def warm_pod(release):
    """Waits until the pool has a pod whose file server listens."""

    def find():
        for pod in release.get("pods", "--selector=retinue/warm")["items"]:
            name = pod["metadata"]["name"]
            if pod["status"]["phase"] == "Running" and "listening" in release.kubectl(
                "logs", name, "-c", "files"
            ):
                return name
        return None

    return wait_for(find)


def wait_until_begun(release, started):
    """Returns the pod's name."""
    (pod,) = wait_for(lambda: [p for p in release.pods_of(started) if p["status"]["phase"] == "Running"])
    in_runner(release, pod["metadata"]["name"], "until test -e /workspace/work/effects; do sleep 0.1; done")
    return pod["metadata"]["name"]


def in_runner(release, pod, script):
    return release.kubectl("exec", pod, "--container=runner", "--", "sh", "-c", script)


def sql(release, statement):
    return release.kubectl("exec", "retinue-postgresql-0", "--", *PSQL, "-U", "retinue", "-Atc", statement)


def run(release, command, profile="", **options):
    """The first command of a new workspace."""
    started = release.drive("start", "", False, profile, **options)
    return started, release.drive("run", started, command, **options)


def test_helm_test_passes_with_no_shared_volume(release):
    assert len(re.findall("^ok ", release.test(), re.M)) == 3
    for pod in release.pods("execution"):
        assert not any("persistentVolumeClaim" in volume for volume in pod["spec"]["volumes"])


def test_a_tenant_that_runs_out_of_memory_does_not_affect_another(release):
    calm = release.drive("start", f"Run `{UNTIL_RELEASED}; cat /etc/hostname`", tenant="calm")
    calm_pod = wait_until_begun(release, calm)
    greedy, first = run(release, "echo kept > effects; cat /etc/hostname", "small", tenant="greedy")
    assert first["output"].strip() == release.pods_of(greedy)[0]["metadata"]["name"] != calm_pod

    hog = release.drive("run", greedy, HOG, tenant="greedy")
    assert hog["is_error"]
    assert re.search("out of (its )?memory.*128", hog["answer"])

    in_runner(release, calm_pod, "touch /workspace/work/go")
    report = release.drive("finish", calm, tenant="calm")
    assert (report["endings"], report["effects"]) == ([COMPLETED], ["begun", "ended"])
    assert report["results"] == [f"{calm_pod}\n"]
    assert release.drive("run", greedy, "cat effects", tenant="greedy")["output"] == "kept\n"


def test_a_command_runs_once_and_is_collected_though_both_replicas_are_deleted(release):
    started = release.drive(
        "start", "Run `echo begun >> effects; sleep 60; echo ended >> effects; echo $((6*7))`"
    )
    pod, replicas = wait_until_begun(release, started), release.pods("execution")
    names = {each["metadata"]["name"] for each in replicas}
    assert len(names) == 2
    release.kubectl("delete", "pods", *names, "--grace-period=1")
    # They went while the command ran, so neither could wait for its result.
    assert in_runner(release, pod, "cat /workspace/work/effects") == "begun\n"

    report = release.drive("finish", started)
    assert (report["endings"], report["effects"]) == ([COMPLETED], ["begun", "ended"])
    assert (report["results"], report["committed"]) == (["42\n"], [1])
    assert [each.split()[0] for each in release.drive("answers", started)] == ["42"]
    release.wait_until_gone(replicas)


def test_a_command_whose_pod_is_deleted_has_an_unknown_outcome_and_is_not_run_again(release):
    started = release.drive("start", f"Run `{UNTIL_RELEASED}`")
    release.kubectl("delete", "pod", wait_until_begun(release, started))
    report = release.drive("finish", started)
    assert (report["endings"], report["effects"]) == ([COMPLETED], ["begun"])
    assert "pod was removed" in report["results"][0]


def test_a_new_workspace_takes_a_warm_pod_and_an_idle_one_resumes_with_its_files(release):
    warm, resumed = [], []
    for _ in range(3):
        started, pod = release.drive("start"), warm_pod(release)
        warm.append(release.drive("run", started, "cat /etc/hostname | tee effects"))
        assert warm[-1]["output"] == f"{pod}\n"
        wait_for(lambda started=started: not release.pods_of(started))
        assert [each["metadata"]["name"] for each in release.claims_of(started)] == [pod]
        resumed.append(release.drive("run", started, "cat effects"))
        assert resumed[-1]["output"] == f"{pod}\n"
    for name, runs in (("warm", warm), ("resumed", resumed)):
        for measure in ("call_seconds", "message_seconds"):
            print(name, measure, *(f"{each[measure]:.2f}" for each in runs))
    assert statistics.median(each["call_seconds"] for each in warm) < 2


def test_a_turn_that_calls_no_tool_starts_no_pod(release):
    started = release.drive("start")
    release.drive("say", started, "Hello")
    assert release.pods_of(started) + release.claims_of(started) == []


def test_calls_that_start_one_workspace_at_once_get_one_pod_and_one_volume(release):
    warm_pod(release)
    started = release.drive("start")
    release.drive("write_at_once", started, 8)
    assert release.drive("run", started, "ls | wc -l")["output"] == "8\n"
    assert (len(release.pods_of(started)), len(release.claims_of(started))) == (1, 1)


def test_a_command_in_a_profiles_own_image_finds_no_history_token_or_setting(release):
    checks = {
        "own-image": "command -v retinue || test -e /usr/local/bin/retinue",
        "git": "git init -q . && git status",
        "history": "ls /workspace/history",
        "token": "ls /var/run/secrets/kubernetes.io",
        "settings": "env | grep -E 'SIGNING|DATABASE|RETINUE_.*_SERVICE_HOST'",
        "root": "touch /usr/written",
    }
    command = "; ".join(f"({check}) >/dev/null 2>&1 && echo {name}" for name, check in checks.items())
    assert run(release, f"{command}; true", "own-image")[1]["output"].split() == ["own-image", "git"]


def test_the_proxy_lets_a_command_reach_only_its_profiles_hosts(release):
    url = f"http://retinue-scripted.{release.namespace}.svc:8000/v1/models"
    other = f"http://retinue-gateway.{release.namespace}.svc:7821/"
    fetch = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).status)'"
    started, allowed = run(release, f"{fetch} {url}", "online")
    assert allowed["output"] == "200\n"
    assert "403" in release.drive("run", started, f"{fetch} {other}")["output"]


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ("no-image", "cannot pull the image Not-A-Name"),
        ("no-node", "cannot be scheduled: 0/"),
        ("no-runtime", 'RuntimeClass "no-such-runtime" not found'),
    ],
)
def test_a_pod_that_cannot_start_tells_the_model_and_the_operator_why(release, profile, said):
    started, result = run(release, "true", profile)
    assert result["is_error"]
    assert said in result["answer"]
    assert result["message_seconds"] < 2 * START_SECONDS
    logs = release.kubectl("logs", "--selector=app.kubernetes.io/component=execution", "--tail=-1")
    assert f"no pod for {started['workspace']}" in logs


def test_a_plan_caps_a_tenants_pods_and_disk(release):
    tight = {"tenant": "tight"}
    release.drive("choose_plan", "tight", **tight)
    first = release.drive("start", f"Run `{UNTIL_RELEASED}`", **tight)
    pod = wait_until_begun(release, first)
    second, refused = run(release, "echo second", **tight)
    assert "the plan allows 1 at once" in refused["answer"]

    # The first pod was not taken for idle, though its command outlasted the idle time.
    in_runner(release, pod, "touch /workspace/work/go")
    assert release.drive("finish", first, **tight)["effects"] == ["begun", "ended"]
    assert release.drive("run", second, "echo second", **tight)["output"] == "second\n"
    assert "the plan allows 4 GiB" in run(release, "true", **tight)[1]["answer"]

    release.drive("delete", first, **tight)
    wait_for(lambda: not release.claims_of(first) + release.pods_of(first))
    assert run(release, "echo third", **tight)[1]["output"] == "third\n"


def test_deleting_a_tenant_removes_its_pods_and_volumes_and_no_others(release):
    leaving, staying = (
        run(release, "echo kept > effects", tenant=name)[0] for name in ("leaving", "staying")
    )
    assert release.claims_of(leaving)
    release.operate("tenant", "delete", "leaving", "--yes")
    wait_for(lambda: not release.claims_of(leaving) + release.pods_of(leaving))
    assert release.drive("run", staying, "cat effects", tenant="staying")["output"] == "kept\n"


def test_only_a_recorded_deletion_removes_a_volume(release):
    """The rows are changed as by a restore of the database, and by a crash in the middle of a deletion."""
    unrecorded, unknown, deleted = (run(release, "echo kept > effects")[0] for _ in range(3))

    def forget(table, column, *workspaces):
        names = ", ".join(f"'{each['workspace']}'" for each in workspaces)
        return f"DELETE FROM execution.{table} WHERE {column} IN ({names});"

    sql(
        release,
        forget("volume_claims", "workspace", unrecorded, unknown)
        + forget("workspaces", "id", unknown, deleted),
    )
    assert release.drive("run", unrecorded, "cat effects")["output"] == "kept\n"
    wait_for(lambda: not release.claims_of(deleted) + release.pods_of(deleted) + release.pods_of(unknown))
    (orphan,) = release.claims_of(unknown)
    assert orphan["metadata"]["labels"]["retinue/orphaned"] == "true"
    assert "deletionTimestamp" not in orphan["metadata"]


def test_uninstalling_removes_the_pods_and_the_warm_pool_but_keeps_workspaces_volumes(release):
    def claims(selector):
        return {each["metadata"]["name"] for each in release.get("pvc", "--selector", selector)["items"]}

    warm_pod(release)
    used = claims("retinue/workspace")
    release.helm("uninstall", "retinue", "--wait")
    wait_for(lambda: not release.pods("workspace") and not claims("retinue/warm"))
    assert claims("retinue/workspace") == used != set()
