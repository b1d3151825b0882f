#!/bin/bash
# Installs the Debian packages of the named lists in deploy/packages/ that are missing.
# Usage: deploy/install-packages.sh build|run|test|bench...
set -euo pipefail

if (($# == 0)); then
  echo "usage: $0 build|run|test|bench..." >&2
  exit 2
fi

wanted=()
for list in "$@"; do
  names=$(sed -e 's/[[:space:]]*#.*//' -e '/^$/d' "$(dirname "$0")/packages/$list.txt")
  mapfile -t -O "${#wanted[@]}" wanted <<<"$names"
done

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. vrnic needs its equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  state=$(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) || true
  [[ " $state" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi

echo "Installing: ${missing[*]}"
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
