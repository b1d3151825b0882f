#!/bin/bash
# Builds the packages and images from a fresh clone of HEAD, and tests each way of deploying vrnic.
# It needs root, and micromamba for Kubernetes, Helm and Compose.
#
# Usage: tests/deploy/run.sh [--from BUILD-FOLDER | --keep-images] [UNITTEST-ARGUMENT...]
#   --from         Package a finished build and the working tree, and compile nothing.
#   --keep-images  Test the last run's images again.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ((EUID != 0)) || [[ ${1-} == --help ]]; then
  sed -n '2,/^set /s/^# \{0,1\}//p' tests/deploy/run.sh >&2
  exit 2
fi

build_images=(tests/deploy/images.sh)
case ${1-} in
  --from) build_images+=("$(realpath "$2")") && shift 2 ;;
  --keep-images) build_images=(true) && shift ;;
esac

export VRNIC_DEPLOY_DIR=$PWD/build/deploy
tools=$PWD/build/tools/kubernetes
export PATH=$PATH:$tools/bin

install_tools() {
  deploy/install-packages.sh deploy
  # Kubernetes 1.34 is the last that is sure to run on cgroups v1.
  [[ -x $tools/bin/kubelet ]] ||
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge \
      kubernetes-{server,node,client}=1.34 etcd kubernetes-helm docker-compose
  # Installing containerd would start it, or remove Docker's.
  [[ -x $tools/bin/containerd ]] || (
    cd "$tools"
    apt-get -qq -o APT::Sandbox::User=root download containerd
    dpkg-deb --fsys-tarfile containerd_*.deb | tar -x --strip-components=2 ./usr/bin
    rm containerd_*.deb
  )
}

# configure_podman FOLDER IMAGE-STORE [READ-ONLY-IMAGE-STORE]: it leaves the machine's own alone.
configure_podman() {
  mkdir -p "$1/networks"
  export CONTAINERS_STORAGE_CONF=$1/storage.conf CONTAINERS_CONF=$1/containers.conf
  cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$2"
runroot = "$1/run"
options.additionalimagestores = [${3:+\"$3\"}]
END
  cat >"$CONTAINERS_CONF" <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
lock_type = "file"
static_dir = "$1/libpod"
tmp_dir = "$1/tmp"
volume_path = "$1/volumes"
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
network_config_dir = "$1/networks"
END
}

container_cgroups() {
  find /sys/fs/cgroup -depth -type d \( -path '*/k8s.io*' -o -path '*/libpod_parent*' \)
}

# The containers end with their PID namespace, but their empty cgroups stay.
clean_up() {
  container_cgroups | grep -vxF "$cgroups_before" | xargs -r rmdir || true
  rm -rf "$scratch"
}

install_tools
mkdir -p "$VRNIC_DEPLOY_DIR"
scratch=$(mktemp -d /tmp/vrnic-deploy.XXXXXX)
chmod 755 "$scratch"
cgroups_before=$(container_cgroups)
trap clean_up EXIT

configure_podman "$scratch/build" "$VRNIC_DEPLOY_DIR/images"
unshare --mount "${build_images[@]}"

# Bridges, firewall rules, mounts and processes all stay inside these namespaces.
configure_podman "$scratch/test" "$scratch/test/images" "$VRNIC_DEPLOY_DIR/images"
cd tests/deploy
TMPDIR=$scratch unshare --mount --net --uts --pid --fork --kill-child --mount-proc \
  catatonit -- sh -ec 'mount -t tmpfs run /run; ip link set lo up; exec "$@"' sh \
  /usr/bin/python3 -B -m unittest -v "$@"
