#!/bin/sh
# The guest's first process. It sets the machine up, and runs each line that comes on its first
# serial port. The kernel's command line gives it $modules, $ipv4, $ipv6 and $link_local.
# shellcheck disable=SC2154

# job NUMBER COMMAND...
# It answers with "NUMBER out TEXT" for the start of each line, and then "NUMBER end STATUS".
job() {
  number=$1
  shift
  {
    "$@" </dev/null 2>&1 &
    echo "$!" >"/tmp/$number.pid"
    wait "$!"
    echo "$?" >"/tmp/$number"
  } | awk -v job="$number" '{ print job, "out", substr($0, 1, 200); fflush() }'
  read -r status <"/tmp/$number"
  echo "$number end $status"
}

discard() { kill -9 "$(cat "/tmp/$1.pid")"; }

set -e
export PATH=/bin
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in $(echo "$modules" | tr , ' '); do insmod "/modules/$module.ko"; done
echo 1 >/proc/sys/net/ipv6/conf/eth0/addr_gen_mode
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip link set lo up
ip link set eth0 up
for address in "$ipv4/24" "$ipv6/64" "$link_local/64"; do ip address add "$address" dev eth0; done

exec </dev/ttyS0 >/dev/ttyS0
stty raw -echo
set +e
echo ready
# A child that ends would cut `read` short, so each job is left for this process to reap.
(while read -r line; do (eval "$line" &); done)
echo "the serial port has closed" >&2
