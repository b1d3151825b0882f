#!/bin/bash
# Installs what is missing, builds, and measures vrnic beside TCP.
# Usage: tests/bench/run.sh [--rounds N] [--json] [NAME...]
set -euo pipefail
cd "$(dirname "$0")/../.."

deploy/install-packages.sh build run bench >&2
cmake --preset release -DVRNIC_TESTS=OFF --log-level=WARNING >/dev/null
cmake --build --preset release --target vrnicd vrnic_cli vrnic_agent vrnic_preload >&2
exec /usr/bin/python3 -B tests/bench/bench.py "$@"
