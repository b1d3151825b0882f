#!/bin/bash
# Installs what is missing, builds vrnic, and runs stock RDMA programs on it.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/install-packages.sh build run
echo "Building, which takes a few minutes the first time."
cmake --preset release -DVRNIC_TESTS=OFF --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)"

build/bin/vrnic run --private -- deploy/demo.sh build/bin/vrnic

cat <<END

To put your own program on this device:

  $PWD/build/bin/vrnic run -- COMMAND...
END
