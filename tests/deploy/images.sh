#!/bin/bash
# The first half of run.sh: makes the packages, an installed tree and the images, in $VRNIC_DEPLOY_DIR.
# Usage: images.sh [BUILD-FOLDER]
set -euo pipefail

out=$VRNIC_DEPLOY_DIR
base=localhost/debian:bookworm

# build CONTEXT NAME [OPTION...]
build() {
  echo "Building the image $2"
  podman build --format docker --pull=never --network=host --build-arg "BASE=$base" \
    --tag "$2" "${@:3}" "$1" >"$out/build.log" 2>&1 || {
    tail -n 60 "$out/build.log" >&2
    return 1
  }
}

# From this machine's Debian mirror, so that no registry is needed.
make_base() {
  local sources=/etc/apt/sources.list.d/debian.sources
  [[ -f $sources ]] || sources=/etc/apt/sources.list
  echo "Making the image $base"
  mmdebstrap --quiet --variant=minbase --mode=root bookworm - "$sources" |
    podman import --quiet - "$base" >/dev/null
}

# The Dockerfile's own build stage compiles the clone, once for the packages and the installed tree.
build_from_clone() {
  git clone --quiet . "$out/clone"
  build "$out/clone" vrnic-build --target build
  podman run --rm --network=none --volume "$out:/out" vrnic-build sh -ec \
    'cp build/*.deb /out/packages; cmake --install build --prefix /out/prefix' >/dev/null
  build "$out/clone" vrnic
  rm -rf "$out/clone"
}

build_from_folder() {
  cpack --config "$1/CPackConfig.cmake" -B "$out/packages" >/dev/null
  rm -r "$out/packages/_CPack_Packages"
  cmake --install "$1" --prefix "$out/prefix" >/dev/null
  build . vrnic --build-context "packages=$out/packages"
}

rm -rf "$out"/{clone,packages,prefix}
mkdir "$out/packages"
podman image exists "$base" || make_base
if (($# == 0)); then build_from_clone; else build_from_folder "$1"; fi
build . vrnic-tools --target tools
for stage in pause prometheus machine developer; do
  build "$out/packages" "vrnic-test-$stage" --file "$PWD/tests/deploy/Dockerfile" --target "$stage"
done
