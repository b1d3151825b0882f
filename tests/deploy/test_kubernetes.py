"""The Helm chart and the device plugin, on two real kubelets."""

import json
from pathlib import Path

import sandbox
from cluster import Cluster, get
from sandbox import run, wait_until

CHART = sandbox.SOURCE / "deploy/helm/vrnic"
RESOURCE = "rdma/vrnic"
NODES = ("node1", "node2")


def machine_sysctls():
    names = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops")
    return [Path("/proc/sys", name).read_text() for name in names]


def offered(node):
    return int(get("node", node)["status"].get("allocatable", {}).get(RESOURCE, 0))


def daemon_on(node):
    """The name of its pod, once that is ready."""
    selector = ("--selector=app.kubernetes.io/name=vrnic", f"--field-selector=spec.nodeName={node}")
    for pod in get("pods", *selector)["items"]:
        ready = [each["ready"] for each in pod["status"].get("containerStatuses", [])]
        if ready == [True, True] and "deletionTimestamp" not in pod["metadata"]:
            return pod["metadata"]["name"]
    return None


def inside(pod):
    return ("kubectl", "exec", pod, "--")


class Chart(sandbox.TestCase):
    def test_it_lints_and_refuses_a_misspelt_value(self):
        run("helm", "lint", "--strict", CHART)
        refusal = sandbox.attempt("helm", "template", CHART, "--set=resourceCont=4")
        self.assertIn("resourceCont", refusal.stderr)

    def test_it_has_the_products_version(self):
        version = run(sandbox.PREFIX / "bin/vrnic", "--version").split()[1]
        self.assertIn(f'image: "vrnic:{version}"', run("helm", "template", CHART))


class Kubernetes(sandbox.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.sysctls = machine_sysctls()
        cls.cluster = Cluster(cls.addClassCleanup, ("vrnic", "vrnic-tools", "vrnic-test-pause"))
        for node in NODES:
            cls.cluster.add_node(node)
        image = "--set=image.repository=localhost/vrnic,image.tag=latest,image.pullPolicy=Never"
        run("helm", "install", "vrnic", CHART, image, "--set=resourceCount=8")
        for node in NODES:
            wait_until(lambda: daemon_on(node) and offered(node) == 8, f"{node} offered devices")
        # Making a pod that falls short of the strictest security standard then fails the test.
        run("kubectl", "label", "namespace/default", "pod-security.kubernetes.io/warn=restricted")

    def tearDown(self):
        self.assertEqual(machine_sysctls(), self.sysctls)

    def pod(self, name, node, devices=1):
        """Starts one whose only word about vrnic is the resource, and returns its IP."""
        container = {
            "name": "application",
            "image": "localhost/vrnic-tools",
            "imagePullPolicy": "Never",
            "command": ["sleep", "inf"],
            "resources": {"limits": {RESOURCE: devices} if devices else {}},
            "securityContext": {
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        spec = {
            "containers": [container],
            "nodeSelector": {"kubernetes.io/hostname": node},
            "terminationGracePeriodSeconds": 0,
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        run("kubectl", "create", "--warnings-as-errors", "--filename=-", text=json.dumps(pod))
        self.addCleanup(run, "kubectl", "delete", "pod", name)
        run("kubectl", "wait", "--for=condition=Ready", "--timeout=150s", f"pod/{name}")
        return get("pod", name)["status"]["podIP"]

    def check_rping(self, server, address, client):
        """The server is on node1."""
        serve = (*inside(server), "rping", "-s", "-a", address, "-S", 4000)
        serving = sandbox.background(self.addCleanup, *serve)
        clients = ("kubectl", "exec", daemon_on("node1"), "--", "vrnic", "client", "list", "--json")
        wait_until(lambda: f"{address}:7174" in run(*clients), "it listened")
        ping = ("rping", "-c", "-a", address, "-v", "-V", "-C", 50, "-S", 4000)
        self.assert_pings(run(*inside(client), *ping), 50)
        serving.wait(sandbox.PATIENCE)

    def test_two_pods_pass_rping_by_pod_ip(self):
        address = self.pod("server", "node1")
        self.pod("client", "node1")
        self.assert_unprivileged(run(*inside("client"), "cat", "/proc/1/status"))
        self.assertIn(f"::ffff:{address}, RoCE v2", run(*inside("server"), "ibv_devinfo", "-v"))
        self.check_rping("server", address, "client")

    def test_a_pod_of_another_node_is_reached_over_rocev2(self):
        address = self.pod("near", "node1")
        self.pod("far", "node2")
        self.check_rping("near", address, "far")
        # RoCEv2 is all the UDP that these pods have.
        for pod in ("near", "far"):
            snmp = run(*inside(pod), "grep", "^Udp:", "/proc/net/snmp").splitlines()
            udp = dict(zip(*map(str.split, snmp)))
            self.assertGreater(int(udp["InDatagrams"]), 50)

    def test_a_pod_that_does_not_ask_gets_nothing(self):
        self.pod("plain", "node1", devices=0)
        surroundings = run(*inside("plain"), "cat", "/proc/1/environ", "/proc/mounts")
        self.assertNotIn("/run/vrnic", surroundings)

    def test_pods_get_devices_after_the_kubelet_has_restarted(self):
        log = ("kubectl", "logs", daemon_on("node2"), "--container=device-plugin")
        self.cluster.restart_kubelet("node2")
        wait_until(lambda: sandbox.attempt(*log).stdout.count("offers 8") == 2, "it had registered")
        self.await_rollout()
        self.pod("later", "node2")
        self.assertIn("mlx5_0", run(*inside("later"), "ibv_devices"))

    def test_running_pods_use_the_daemon_of_an_upgrade(self):
        address = self.pod("lasting", "node1")
        before = {daemon_on(node) for node in NODES}
        config = '--set-json=config.devices=[{"model": "mlx4"}]'
        self.addCleanup(self.await_rollout)
        self.addCleanup(run, "helm", "rollback", "vrnic")
        run("helm", "upgrade", "vrnic", CHART, "--reuse-values", config)
        self.await_rollout()
        self.assertFalse(before & {daemon_on(node) for node in NODES})
        self.assertIn("mlx4_0", run(*inside("lasting"), "ibv_devices"))
        self.check_rping("lasting", address, "lasting")

    def await_rollout(self):
        run("kubectl", "rollout", "status", "daemonset/vrnic")
        wait_until(lambda: all(offered(node) == 8 for node in NODES), "the nodes offered devices")
