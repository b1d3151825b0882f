#!/bin/bash
# Installs what is missing, builds, and runs the tests. The last line counts the test cases.
#
# Usage: tests/run.sh [STAGE...] [-- CTEST-ARGUMENT...]
#
#   install   the Debian packages that are missing
#   lint      tests/lint.sh
#   release   every test, on the optimised build in build/
#   asan      the daemon's tests, under AddressSanitizer and UndefinedBehaviorSanitizer
#   tsan      the daemon's tests, under ThreadSanitizer
#   slow      the tests that take too long for CI, on the optimised build; installs Chromium
#
# With no stage, the first four run in this order. Example: tests/run.sh release -- -R native
set -uo pipefail
cd "$(dirname "$0")/.." || exit

usage() {
  sed -n '2,/^set /s/^# \{0,1\}//p' tests/run.sh >&2
  exit 2
}

stages=()
while (($# > 0)) && [[ $1 != -- ]]; do
  [[ $1 =~ ^(install|lint|release|asan|tsan|slow)$ ]] || usage
  stages+=("$1")
  shift
done
ctest_arguments=("${@:2}")
((${#stages[@]} > 0)) || stages=(install lint release asan)

passed=0 failed=0 skipped=0

# Installing Debian's Prometheus would start it as a service, so its two programs are unpacked.
unpack_prometheus() (
  command -v prometheus >/dev/null || [[ -x build/tools/prometheus ]] && exit
  mkdir -p build/tools && cd build/tools || exit
  download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus; }
  download || { ((EUID == 0)) && apt-get -qq update && download; } || exit
  dpkg-deb --fsys-tarfile prometheus_*.deb |
    tar -x --strip-components=3 ./usr/bin/promtool ./usr/bin/prometheus
  rm prometheus_*.deb
)

# build PRESET TARGET
build() {
  cmake --preset "$1" -DVRNIC_TESTS=ON --log-level=WARNING >/dev/null &&
    cmake --build --preset "$1" --parallel "$(nproc)" --target "$2"
}

# run_ctest BUILD-FOLDER [CTEST-ARGUMENT...]
run_ctest() {
  local results=$PWD/$1/results.xml whole=$((1 << 26)) status counts
  rm -f "$results"
  "${launcher[@]}" ctest --test-dir "$1" --output-on-failure --no-tests=error --timeout 600 \
    --parallel "$(nproc)" --output-junit "$results" --test-output-size-passed "$whole" \
    --test-output-size-failed "$whole" "${@:2}" "${ctest_arguments[@]}"
  status=$?
  read -ra counts < <(/usr/bin/python3 tests/count_cases.py "$results") || return
  passed=$((passed + counts[0])) failed=$((failed + counts[1])) skipped=$((skipped + counts[2]))
  return "$status"
}

# Reports go to files, so that one from any process is seen, whatever became of its output.
run_sanitized() {
  local reports=$PWD/build/$1/reports status
  build "$1" daemon_tests || return
  rm -rf "$reports" && mkdir "$reports" || return
  ASAN_OPTIONS="log_path=$reports/asan" \
    UBSAN_OPTIONS="log_path=$reports/ubsan:print_stacktrace=1" \
    TSAN_OPTIONS="log_path=$reports/tsan:suppressions=$PWD/tests/tsan.supp" \
    run_ctest "build/$1" --label-regex '^daemon$' --label-exclude '^slow$'
  status=$?
  if compgen -G "$reports/*" >/dev/null; then
    head -n 100 "$reports"/*
    return 1
  fi
  return "$status"
}

run_stage() {
  local launcher=()
  case $1 in
    install)
      deploy/install-packages.sh build run test || return
      unpack_prometheus || echo "Prometheus could not be fetched, so its tests cannot run." >&2
      ;;
    lint) build release all && tests/lint.sh ;;
    release)
      build release all && PATH=$PATH:$PWD/build/tools run_ctest build --label-exclude '^slow$'
      ;;
    slow)
      deploy/install-packages.sh slow && build release all && run_ctest build --label-regex '^slow$'
      ;;
    asan | tsan)
      # Debian 12's sanitizers cannot cope with the wider address randomisation of newer kernels.
      if setarch -R true 2>/dev/null; then launcher=(setarch -R); fi
      run_sanitized "$1"
      ;;
  esac
}

verdicts=()
for stage in "${stages[@]}"; do
  echo "=== $stage"
  started=$SECONDS failed_before=$failed verdict=ok
  if ! run_stage "$stage" || ((failed > failed_before)); then
    verdict=FAILED
    # A stage that fails outside any test case counts as one.
    ((failed > failed_before)) || failed=$((failed + 1))
  fi
  verdicts+=("$(printf '%-8s %-6s %4d s' "$stage" "$verdict" $((SECONDS - started)))")
  [[ $stage != install || $verdict == ok ]] || break
done

printf '%s\n' "" "${verdicts[@]}"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
