#!/bin/bash
# Checks layout and static analysis. clang-tidy needs the release preset to have been built.
# Usage: tests/lint.sh [format] [shell] [python] [layers] [links] [tidy]    (all by default)
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# Prints the project's files that meet the given tests of find, each ended by a NUL.
sources() {
  find . \( -path ./build -o -path ./.git -o -path ./.cache \) -prune -o -type f \( "$@" \) -print0
}

lint_format() {
  sources -name '*.cc' -o -name '*.c' -o -name '*.h' -o -name '*.proto' |
    xargs -0 clang-format --dry-run --Werror
}

lint_shell() {
  sources -name '*.sh' -o -path ./.ci/run | xargs -0 shellcheck
}

# Tests, and the modules beside them, need no annotations.
lint_python() {
  local folder status=0
  while read -rd '' folder; do
    compgen -G "$folder/test_*.py" >/dev/null && continue
    mypy --strict --no-error-summary --cache-dir build/mypy "$folder"/*.py || status=1
  done < <(sources -name '*.py' | xargs -0r dirname -z | sort -zu)
  return "$status"
}

lint_tidy() {
  if [[ ! -f build/compile_commands.json ]]; then
    echo "Build first: cmake --preset release && cmake --build --preset release" >&2
    return 1
  fi
  /usr/bin/python3 -B tests/tidy.py
}

checks=("$@")
((${#checks[@]} > 0)) || checks=(format shell python layers links tidy)
status=0
for check in "${checks[@]}"; do
  started=$SECONDS
  case $check in
    format) lint_format ;;
    shell) lint_shell ;;
    python) lint_python ;;
    layers | links) /usr/bin/python3 -B "tests/$check.py" ;;
    tidy) lint_tidy ;;
    *)
      echo "usage: $0 [format] [shell] [python] [layers] [links] [tidy]" >&2
      exit 2
      ;;
  esac && verdict=clean || verdict=FAILED status=1
  echo "lint $check: $verdict ($((SECONDS - started)) s)"
done
exit "$status"
