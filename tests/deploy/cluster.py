"""A Kubernetes cluster: the control plane here, and nodes in namespaces routed through here."""

import json
import os
import secrets
from pathlib import Path

import sandbox
from sandbox import run, succeeds, wait_until

CONTROL_PLANE = "198.18.0.1"


def get(*arguments):
    return json.loads(run("kubectl", "get", *arguments, "--output=json"))


class Cluster:
    def __init__(self, add_cleanup, images):
        self._add_cleanup = add_cleanup
        self._folder = sandbox.new_folder()
        self._kubeconfig = self._folder / "kubeconfig"
        self._nodes = {}
        os.environ.update(KUBECONFIG=str(self._kubeconfig), HOME=str(self._folder))
        self._archives = [self._folder / image for image in images]
        for archive in self._archives:
            run("podman", "save", "--output", archive, f"localhost/{archive.name}")
        run("ip", "address", "add", f"{CONTROL_PLANE}/32", "dev", "lo")
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self._start_control_plane()

    def _start(self, *command, **options):
        return sandbox.background(self._add_cleanup, *command, **options)

    def _start_control_plane(self):
        key, tokens = self._folder / "accounts.key", self._folder / "tokens.csv"
        certificate = self._folder / "apiserver.crt"
        token = secrets.token_hex()
        run("openssl", "genrsa", "-out", key, 2048)
        tokens.write_text(f"{token},admin,1,system:masters\n")
        self._start("etcd", f"--data-dir={self._folder}/etcd")
        self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={CONTROL_PLANE}",
            f"--advertise-address={CONTROL_PLANE}",
            f"--cert-dir={self._folder}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=203.0.113.0/24",
            "--kubelet-preferred-address-types=InternalIP",
        )
        server, trust = f"https://{CONTROL_PLANE}:6443", f"--certificate-authority={certificate}"
        run("kubectl", "config", "set-cluster", "test", f"--server={server}", trust)
        run("kubectl", "config", "set-credentials", "admin", f"--token={token}")
        run("kubectl", "config", "set-context", "test", "--cluster=test", "--user=admin")
        run("kubectl", "config", "use-context", "test")
        wait_until(lambda: succeeds("kubectl", "get", "--raw=/readyz"), "the API server was ready")

        common = (f"--kubeconfig={self._kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._start("kube-scheduler", *common)
        self._start(
            "kube-controller-manager",
            *common,
            f"--root-ca-file={certificate}",
            f"--service-account-private-key-file={key}",
            f"--flex-volume-plugin-dir={self._folder}/volume-plugins",
        )
        wait_until(lambda: succeeds("kubectl", "get", "serviceaccount/default"), "pods could run")

    def add_node(self, name):
        number = len(self._nodes) + 1
        gateway, address = f"198.18.{number}.1", f"198.18.{number}.2"
        pods = f"198.19.{number}.0/24"
        for command in (
            f"netns add {name}",
            f"link add {name} up type veth peer eth0 netns {name}",
            f"address add {gateway}/24 dev {name}",
            f"route add {pods} via {address}",
            f"-n {name} link set lo up",
            f"-n {name} link set eth0 up",
            f"-n {name} address add {address}/24 dev eth0",
            f"-n {name} route add default via {gateway}",
        ):
            run("ip", *command.split())
        apart = "unshare --mount --uts --pid --fork --kill-child --mount-proc".split()
        script = Path(__file__).with_name("node.sh")
        arguments = (name, address, pods, self._folder / name, self._kubeconfig, *self._archives)
        enter = ("nsenter", f"--net=/run/netns/{name}")
        self._nodes[name] = self._start(*enter, *apart, script, *arguments, log=name)

    def restart_kubelet(self, node):
        pid = (self._folder / node / "kubelet.pid").read_text().strip()
        inside = ("nsenter", f"--pid=/proc/{self._nodes[node].pid}/ns/pid_for_children")
        run(*inside, "sh", "-c", f"kill {pid}")
