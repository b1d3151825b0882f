"""Runs vrnicd as an operator does: by hand, with a configuration, certificates and other users."""

import atexit
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import harness

ADMIN_TOKEN = "token-of-the-admin-0123456789"
READ_ONLY_TOKEN = "token-of-the-watcher-0123456789"

# Makes what each line of its input asks for, such as "cq 3", and prints how many it could.
MAKER = """
import ctypes, errno, sys
verbs = ctypes.CDLL("libibverbs.so.1", use_errno=True)
def call(name, *arguments):
    function = getattr(verbs, "ibv_" + name)
    function.restype = ctypes.c_void_p
    return function(*map(ctypes.c_long, arguments))
device = ctypes.c_void_p.from_address(call("get_device_list", 0)).value
context = call("open_device", device)
domain = call("alloc_pd", context)
memory = ctypes.create_string_buffer(4096)
makers = {
    "context": lambda: call("open_device", device),
    "pd": lambda: call("alloc_pd", context),
    "cq": lambda: call("create_cq", context, 1, 0, 0, 0),
    "mr": lambda: call("reg_mr", domain, ctypes.addressof(memory), len(memory), 0),
}
for line in sys.stdin:
    kind, count = line.split()
    if kind == "free":
        call(count, made.pop())
        continue
    made = [each for each in (makers[kind]() for _ in range(int(count))) if each]
    # After a failure to open, the provider tries VFIO, whose errno is the one that stays.
    failed = len(made) < int(count) and kind != "context"
    print(kind, len(made), *([errno.errorcode[ctypes.get_errno()]] if failed else []), flush=True)
"""


@functools.cache
def credentials():
    """A folder of tokens, and of NAME.pem with NAME.key. `rogue` is not signed by `ca`."""
    folder = Path(tempfile.mkdtemp(prefix="vrnic-tls.", dir="/tmp"))
    atexit.register(shutil.rmtree, folder)

    def certify(name, common_name, *options):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={common_name}")
        subprocess.run(
            [*command.split(), *files, *options], cwd=folder, check=True, capture_output=True
        )

    certify("ca", "authority")
    certify("rogue", "operator")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false")
    certify("server", "vrnicd", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    for name in ("operator", "watcher", "stranger"):
        certify(name, name, *signed)
    (folder / "admin.token").write_text(f"{ADMIN_TOKEN}\n")
    (folder / "read-only.token").write_text(f"\ufeff{READ_ONLY_TOKEN}\r\n")
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)
    return folder


REMOTE = """
remote:
  listen: 127.0.0.1:0
  tls_cert: server.pem
  tls_key: server.key
  tls_client_ca: ca.pem
  admin: {token_files: [admin.token], common_names: [operator]}
  read_only: {token_files: [read-only.token], common_names: [watcher]}
"""


class OtherUser(harness.Shell):
    def __init__(self, shell, uid, groups=()):
        super().__init__(shell.test, shell.environment, shell.prefix)
        self.identity = {"user": uid, "group": uid, "extra_groups": list(groups)}

    def start(self, *command):
        with mock.patch.dict(harness.AS_USER, self.identity):
            return super().start(*command)


class ServiceTest(harness.TestCase):
    def setUp(self):
        super().setUp()
        self.config = self.folder / "vrnicd.yaml"
        self.on_vrnic = self.shell.behind("vrnic", "run", "--")

    def copy_credentials(self):
        self.require("openssl")
        for path in credentials().iterdir():
            shutil.copy(path, self.folder)

    def configure(self, text):
        self.config.write_text(f"version: 1\n{text}\n")
        self.config.chmod(0o644)

    def start_daemon(self, *options, config=None):
        if config is not None:
            self.configure(config)
            options += ("--config", self.config)
        self.daemon = self.shell.start("vrnicd", "--log-format", "json", *options)
        self.daemon.wait_until(lambda: self.events("ready"), "it was ready")
        self.addCleanup(self.stop_daemon)

    def stop_daemon(self):
        self.daemon.signal(signal.SIGTERM)
        self.daemon.wait()

    def events(self, *names):
        """Every whole line of the log must be JSON."""
        lines = [json.loads(line) for line in self.daemon.stderr.split("\n")[:-1]]
        return [line for line in lines if line.get("event") in names]

    def reload(self, config=None):
        """Returns the daemon's complaint, or "" if it took the configuration."""
        if config is not None:
            self.configure(config)
        outcomes = functools.partial(self.events, "reloaded", "reload_refused")
        before = len(outcomes())
        self.daemon.signal(signal.SIGHUP)
        return self.daemon.wait_until(lambda: outcomes()[before:], "it reloaded")[0].get(
            "error", ""
        )

    def devices(self):
        return {device["name"]: device for device in self.shell.query("device", "list")}

    def addresses(self):
        ports = self.shell.query("port", "list")
        return {(port["device"], port["port"]): port["addresses"] for port in ports}

    def make(self, *lines):
        """What MAKER prints for these lines."""
        script = 'printf "%s\\n" "$@" | python3 -c "$0"'
        return self.on_vrnic.run("sh", "-c", script, MAKER, *lines).stdout.split("\n")[:-1]

    def require_user_namespaces(self):
        try:
            self.shell.run("unshare", "-rmn", "true")
        except AssertionError as refusal:
            self.cannot_run(f"this user cannot make namespaces: {refusal}")

    def other_user(self, uid, groups=(), shell=None):
        if os.geteuid() != 0:
            self.cannot_run("only root can run programs as a second user")
        self.folder.chmod(0o755)
        return OtherUser(shell or self.shell, uid, groups)
