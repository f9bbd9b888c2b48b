# shellcheck shell=bash
# For the benchmarks' launchers. $BENCH_PYTHON names a Python that has their requirements, and $HONE
# a built program, with the benchmarks' own programs beside it. Both are made unless they are set.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# build_programs TARGET...
build_programs() {
  [ -z "${HONE:-}" ] || return 0
  "$root/scripts/build" "$@" >&2
  export HONE=$root/build/bin/hone
}

# install_python FOLDER REQUIREMENTS
install_python() {
  [ -z "${BENCH_PYTHON:-}" ] || return 0
  (
    cd "$root" || exit
    source scripts/packages.sh
    install_python_packages "$1" "$2"
  )
  BENCH_PYTHON=$root/$1/bin/python
}

# run_python SCRIPT [ARGUMENT...]
run_python() {
  PYTHONPATH=$root/python:$root/bench exec "$BENCH_PYTHON" "$root/$1" "${@:2}"
}
