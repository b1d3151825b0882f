#!/bin/bash
# Builds the `fuzz` preset, and runs each fuzzer in turn, guided by coverage.
#
# Usage: tests/fuzz/run.sh [--seconds N] [--brief PROGRAM] [TARGET...]
#
#   --seconds N       for each target; 600 by default
#   --brief PROGRAM   build nothing, and give that vrnic_fuzz a fixed few inputs, as CI does
#
# With no target it runs all. Each keeps its corpus, its log and any input that fails in
# fuzzing/TARGET of the build folder. To replay one: vrnic_fuzz --target=TARGET FILE
set -uo pipefail
root=$(realpath "$(dirname "$0")/../..")

usage() {
  sed -n '2,/^set /s/^# \{0,1\}//p' "$root/tests/fuzz/run.sh" >&2
  exit 2
}

seconds=600 program='' brief=false
while [[ ${1-} == -* ]]; do
  if [[ $1 == --seconds && ${2-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$2
  elif [[ $1 == --brief && -x ${2-} ]]; then
    program=$(realpath "$2") brief=true
  else
    usage
  fi
  shift 2
done

if ! $brief; then
  (cd "$root" && cmake --preset fuzz --log-level=WARNING >/dev/null &&
    cmake --build --preset fuzz --parallel "$(nproc)" --target vrnic_fuzz) || exit
  program=$root/build/fuzz/bin/vrnic_fuzz
fi

# Clang 14's sanitizers cannot cope with the wider address randomisation of newer kernels.
launcher=()
if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi
export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS-}

known=$("${launcher[@]}" "$program" --list) || exit
targets=("$@")
((${#targets[@]} > 0)) || mapfile -t targets <<<"$known"
for target in "${targets[@]}"; do
  grep -qxF -- "$target" <<<"$known" && continue
  echo "There is no target '$target'. The targets are: ${known//$'\n'/ }" >&2
  exit 2
done

status=0
for target in "${targets[@]}"; do
  folder=${program%/bin/*}/fuzzing/$target
  mkdir -p "$folder/corpus" || exit
  flags=(-max_total_time="$seconds" corpus)
  if $brief; then flags=(--brief); fi
  if (cd "$folder" && "${launcher[@]}" "$program" --target="$target" "${flags[@]}" >log 2>&1); then
    printf '%-12s ok  %s\n' "$target" "$(grep -E '^#[0-9]+\s+DONE' "$folder/log")"
  else
    tail -n 100 "$folder/log"
    printf '%-12s FAILED; see %s\n' "$target" "$folder"
    status=1
  fi
done
exit "$status"
