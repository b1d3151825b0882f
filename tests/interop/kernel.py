"""Unpacks Debian's kernel for the guest into build/linux-guest. Nothing is installed.

Debian 12 leaves Soft-iWARP out, so that driver is compiled from the same kernel's source.
Delete the folder to get a newer kernel.
"""

import fcntl
import graphlib
import lzma
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

FOLDER = harness.BUILD / "linux-guest"

MODULES = """
    virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
    failover net_failover virtio_net
    crc32_generic crc32c_generic libcrc32c udp_tunnel ip6_udp_tunnel configfs
    ib_core ib_uverbs ib_cm iw_cm rdma_cm rdma_ucm rdma_rxe siw
""".split()


class Unavailable(Exception):
    pass


def _run(script, *arguments, folder=None):
    command = ["bash", "-ec", script, "bash", *map(str, arguments)]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | {"LC_ALL": "C"}, capture_output=True, text=True
    )
    if result.returncode != 0:
        raise Unavailable(f"`{script}` failed: {result.stdout}{result.stderr}")
    return result.stdout


def _dependencies(package):
    return re.findall(
        r"Depends: (linux-(?:image|headers|kbuild)\S+)", _run('apt-cache depends "$1"', package)
    )


def _download(folder):
    """Returns the kernel's release."""
    images = _dependencies("linux-image-amd64")
    if not images:
        raise Unavailable("apt does not know the package linux-image-amd64")
    release = images[0].removeprefix("linux-image-")
    headers = f"linux-headers-{release}"
    source = "linux-source-" + ".".join(release.split(".")[:2])
    version = re.search(r"^Version: (.*)", _run('apt-cache show "$1"', headers), re.M)[1]
    packages = [f"{name}={version}" for name in (headers, source, *_dependencies(headers))]
    download = 'apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"'
    _run(download, images[0], *packages, folder=folder)
    return release


def _unpack_image(scratch, into):
    wanted = [f"*/{name}.ko" for name in MODULES if name != "siw"]
    unpack = "dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --xform 's|.*/||' --wildcards"
    _run(f'{unpack} -C "$@"', into, "./boot/vmlinuz-*", *wanted, folder=scratch)
    # An emulated processor would spend seconds of every boot on undoing the compression.
    packed = next(into.glob("vmlinuz-*"))
    image = packed.read_bytes()
    stream = image[image.index(b"\xfd7zXZ\0") :]
    (into / "vmlinux").write_bytes(lzma.LZMADecompressor().decompress(stream))
    packed.unlink()


def _unpack_siw_source(scratch):
    _run("dpkg-deb -x linux-source-*.deb source", folder=scratch)
    archive = next(scratch.glob("source/usr/src/linux-source-*.tar.xz"))
    driver = scratch / "siw"
    driver.mkdir()
    with subprocess.Popen(["xz", "-T0", "-dc", archive], stdout=subprocess.PIPE) as xz:
        members = tarfile.open(fileobj=xz.stdout, mode="r|", bufsize=1 << 16)
        for member in members:
            if "/drivers/infiniband/sw/siw/" in member.name:
                (driver / Path(member.name).name).write_bytes(members.extractfile(member).read())
            elif "/drivers/infiniband/ulp/" in member.name:
                break  # The names are in order, and what follows takes seconds to read.


def _unpack_headers(scratch):
    _run('for deb in linux-{headers,kbuild}-*.deb; do dpkg-deb -x "$deb" .; done', folder=scratch)


def _compile_siw(scratch, release, into):
    headers = scratch / f"usr/src/linux-headers-{release}"
    makefile = headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{scratch}/usr/src/"))
    settings = (
        f"M={scratch}/siw",
        "CONFIG_RDMA_SIW=m",
        "KCFLAGS=-g0",
        "CONFIG_DEBUG_INFO_BTF_MODULES=",
    )
    _run('make -j"$(nproc)" "$@"', *settings, folder=headers)
    shutil.copy(scratch / "siw/siw.ko", into)


def _make():
    with tempfile.TemporaryDirectory(dir=harness.BUILD) as name, ThreadPoolExecutor() as pool:
        scratch = Path(name).resolve()
        made = scratch / "made"
        made.mkdir()
        try:
            release = _download(scratch)
        except Unavailable:
            if os.geteuid() != 0:
                raise
            _run("apt-get -qq update")
            release = _download(scratch)
        source = pool.submit(_unpack_siw_source, scratch)
        _unpack_image(scratch, made)
        _unpack_headers(scratch)
        source.result()
        _compile_siw(scratch, release, made)
        # The guest would spend seconds on checking their type information and signatures.
        _run("strip -g -R .BTF ./*.ko", folder=made)
        made.rename(FOLDER)


def prepare():
    """Fills FOLDER with vmlinux, and NAME.ko for each of MODULES."""
    with open(FOLDER.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not FOLDER.exists():
            _make()


def load_order():
    def needs(module):
        names = re.search(rb"depends=([\w,]*)\0", (FOLDER / f"{module}.ko").read_bytes())[1]
        return re.findall(r"\w+", names.decode())

    # libcrc32c asks for its algorithm by name, and does not list it.
    graph = {module: needs(module) for module in MODULES} | {"libcrc32c": ["crc32c_generic"]}
    return list(graphlib.TopologicalSorter(graph).static_order())
