#!/bin/bash
# One Kubernetes node: containerd and a kubelet, which is started again whenever it ends.
# It must be process 1 of new PID, mount and UTS namespaces, and have a network namespace of its own.
# Usage: node.sh NAME ADDRESS POD-SUBNET FOLDER KUBECONFIG IMAGE-ARCHIVE...
set -euo pipefail
(($$ == 1)) || exit 2
name=$1 address=$2 subnet=$3 folder=$4 kubeconfig=$5

hostname "$name"
mkdir -p "$folder"/{lib,log,cni}
cd "$folder"
mount -t tmpfs run /run
mount --bind lib /var/lib
mount --bind log /var/log

# A kubelet sets sysctls that belong to the whole machine. It gets private files that have the values
# it wants, and the rest read-only, but for those of this network namespace.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
mount --make-rshared /

cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$subnet", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/vrnic-test-pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni"}
END
# It asks for no credentials, so it is fit only for a private network.
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $address
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: $folder/volume-plugins
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 100Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
maxOpenFiles: 4096
oomScoreAdj: 0
resolvConf: ""
END

containerd --config containerd.toml &
for archive in "${@:6}"; do ctr --connect-timeout 60s --namespace k8s.io images import "$archive"; done
while sleep 1; do
  kubelet --config=kubelet.yaml --kubeconfig="$kubeconfig" --node-ip="$address" &
  echo $! >kubelet.pid
  wait $! || true
done
