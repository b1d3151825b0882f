#!/bin/bash
# Installs what is missing, builds, and soaks a private daemon for 30 minutes.
# Usage: [VRNIC_TEST_SEED=N] tests/reliability/soak.sh [--minutes N]
set -euo pipefail
cd "$(dirname "$0")/../.."

deploy/install-packages.sh build run test >&2
cmake --preset release -DVRNIC_TESTS=ON --log-level=WARNING >/dev/null
cmake --build --preset release \
  --target vrnicd vrnic_cli vrnic_agent vrnic_preload vrnic_example courier >&2
PYTHONPATH=tests/system exec /usr/bin/python3 -B tests/reliability/soak.py "$@"
