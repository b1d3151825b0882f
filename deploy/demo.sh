#!/bin/bash
# Runs Debian's RDMA programs, and shows their figures and then the device's counters.
# Usage: vrnic run --private -- deploy/demo.sh PATH-TO-VRNIC
set -euo pipefail

vrnic=${1:-vrnic}
server_log=$(mktemp)
server=
trap 'rm -f "$server_log"; [[ -z $server ]] || kill "$server" 2>/dev/null || true' EXIT

announce() { printf '\n$ %s\n' "$*"; }

# Whether a TCP socket has the local port $1, in a state that matches $2.
port_is() {
  grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " /proc/net/tcp /proc/net/tcp6
}

# Runs a program's server and its client, and prints what the client says.
pair() {
  local port=$((20000 + RANDOM % 10000)) listening=0A attempt
  while port_is "$port" ..; do port=$((port + 1)); done

  timeout 120 "$@" -p "$port" >"$server_log" 2>&1 &
  server=$!
  for ((attempt = 0; attempt < 500; attempt++)); do
    if port_is "$port" "$listening" || ! kill -0 "$server" 2>/dev/null; then break; fi
    sleep 0.02
  done
  if ! timeout 120 "$@" -p "$port" 127.0.0.1 || ! wait "$server"; then
    echo "$1 failed. Its server said:" >&2
    cat "$server_log" >&2
    return 1
  fi
  server=
}

# Keeps the table of results that perftest prints after its settings.
figures() {
  local output
  output=$(mktemp)
  announce "$@"
  if pair "$@" -F >"$output"; then
    grep -A1 '#bytes' "$output"
    rm "$output"
  else
    cat "$output"
    rm "$output"
    return 1
  fi
}

announce ibv_devinfo
ibv_devinfo

announce ibv_rc_pingpong -g 0 -c
pair ibv_rc_pingpong -g 0 -c

figures ib_write_bw -s 65536 -n 20000
figures ib_read_bw -s 65536 -n 20000
figures ib_send_lat -s 64 -n 5000

announce vrnic device show mlx5_0
"$vrnic" device show mlx5_0
