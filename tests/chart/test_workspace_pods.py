"""What the chart makes of `workspaces.mode`."""

import json
import re

import pytest

from retinue.execution.pods.kubernetes import objects
from retinue.execution.pods.kubernetes.manifests import PORTS, Template
from scripts.helm_chart import CHART, PRODUCTION, ROOT, helm, render
from tests.chart.test_values import of_kind, pods, settings_in


@pytest.fixture(scope="module")
def production():
    return render("--values", PRODUCTION, "--namespace", "main", "--set", "workspaces.namespace=agents")


def claims(pod):
    return [each["persistentVolumeClaim"] for each in pod["volumes"] if "persistentVolumeClaim" in each]


def test_production_rolls_several_replicas_of_execution_with_no_volume(production):
    execution = of_kind(production, "Deployment")["execution"]["spec"]
    assert (execution["replicas"], execution["strategy"]["type"]) == (2, "RollingUpdate")
    assert claims(pods(production)["execution"]) == []
    assert of_kind(production, "PersistentVolumeClaim") == {}


def test_execution_alone_has_a_token_and_one_role_in_the_workspaces_namespace(production):
    assert [name for name, pod in pods(production).items() if pod["automountServiceAccountToken"]] == [
        "execution"
    ]
    assert of_kind(production, "ClusterRole", "ClusterRoleBinding") == {}
    (role,), (binding,) = (of_kind(production, kind).values() for kind in ("Role", "RoleBinding"))
    assert role["metadata"]["namespace"] == binding["metadata"]["namespace"] == "agents"
    resources = {each for rule in role["rules"] for each in rule["resources"]}
    assert resources == {"pods", "persistentvolumeclaims", "events", "serviceaccounts"}
    account = pods(production)["execution"]["serviceAccountName"]
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "main"}]


def test_the_policy_selects_executions_pods_and_leaves_them_only_the_proxy(production, monkeypatch):
    def peer(rule):
        (only,) = rule.get("from") or rule["to"]
        names = [*only["namespaceSelector"]["matchLabels"].values(), only["podSelector"]["matchLabels"]]
        return names[0], names[1]["app.kubernetes.io/component"], {each["port"] for each in rule["ports"]}

    settings = settings_in(pods(production)["execution"], monkeypatch)
    template = Template(settings.workspaces, settings.execution.profile(""))
    pod = template.pod("name", objects.assignment("acme", "ws_1"), "uid", "key", "nonce")
    policies = of_kind(production, "NetworkPolicy")
    policy = policies["workspace"]["spec"]
    assert policies["workspace"]["metadata"]["namespace"] == settings.workspaces.namespace == "agents"
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert [*map(peer, policy["ingress"])] == [("main", "execution", set(PORTS.values()))]
    assert [*map(peer, policy["egress"])] == [("main", "egress", {3128})]
    assert [*map(peer, policies["egress"]["spec"]["ingress"])] == [("agents", "workspace", {3128})]
    assert settings.workspaces.egress_proxy == "retinue-egress.main.svc:3128"
    assert settings.workspaces.image == "registry.example.com/retinue-workspace:0.1.0"
    assert pod["spec"]["serviceAccountName"].removeprefix("retinue-") in of_kind(production, "ServiceAccount")


def test_the_proxy_has_the_signing_key_and_no_other_secret(production):
    variables = pods(production)["egress"]["containers"][0]["env"]
    assert {each["valueFrom"]["secretKeyRef"]["name"] for each in variables if "valueFrom" in each} == {
        "retinue-signing-key"
    }


def test_old_and_new_replicas_never_run_together_while_workspaces_move():
    values = "workspaces.mode=pods,workspaces.keepSharedVolume=true,workspaces.accessMode=ReadWriteMany"
    resources = render("--set", values, "--set", "roles.execution.serviceAccountName=own")
    assert of_kind(resources, "Deployment")["execution"]["spec"]["strategy"] == {"type": "Recreate"}
    assert claims(pods(resources)["execution"]) == [{"claimName": "retinue-workspaces"}]
    assert set(of_kind(resources, "NetworkPolicy")) == {"workspace", "egress"}
    assert of_kind(resources, "RoleBinding")["execution"]["subjects"][0]["name"] == "own"


def test_wrong_values_for_pods_are_each_named():
    wrong = {
        "workspaces.mode=pod": "/workspaces/mode",
        "settings.workspaces.namespace=other": "namespace",
        "settings.execution.profiles.big.pod.volume_gib=0": "volume_gib",
        "settings.execution.profiles.big.pod.resources.limits.memory=1GB": "limits/memory",
        "settings.plans.free.workspace_pod=1": "workspace_pod",
    }
    done = helm("template", CHART, *(f"--set={each}" for each in wrong))
    assert (done.returncode, [name for name in wrong.values() if name not in done.stderr]) == (1, [])
    with pytest.raises(ValueError, match="warm_pods names the unknown profile big"):
        render("--set", "workspaces.mode=pods,settings.workspaces.warm_pods.big=1")


def test_the_guides_values_give_a_valid_pod_and_claim(tmp_path, monkeypatch):
    from kubernetes_validate.utils import validate

    guide = (ROOT / "docs/guides/workspace-pods.md").read_text()
    (tmp_path / "values.yaml").write_text(
        "---\n".join(re.findall(r"^```yaml\n(.*?)^```$", guide, re.M | re.S))
    )
    settings = settings_in(pods(render("--values", tmp_path / "values.yaml"))["execution"], monkeypatch)
    template = Template(settings.workspaces, settings.execution.profiles["python"])
    owned = objects.assignment("acme", "ws_1")
    for resource in (template.pod("name", owned, "uid", "key", "nonce"), template.claim("name", owned)):
        assert validate(json.loads(json.dumps(resource)), "1.30", strict=True) == "1.30"


def test_every_role_names_its_account_so_that_an_upgrade_can_take_one_away():
    resources = render("--set", "roles.worker.serviceAccountName=own")
    accounts = {name: pods(resources)[name]["serviceAccountName"] for name in ("execution", "worker")}
    assert accounts == {"execution": "default", "worker": "own"}
