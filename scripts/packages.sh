# shellcheck shell=bash
# The Debian 12 packages that Hone uses, and the means to install those that are missing.
# The other scripts source this from the repository's root.
# shellcheck disable=SC2034

build_packages=(
  ca-certificates ccache clang-19 cmake g++ grpc-proto lld-19 ninja-build pkg-config
  libabsl-dev libbrotli-dev libc-ares-dev libcli11-dev libcpp-httplib-dev
  libcurl4-openssl-dev libedit-dev libgmock-dev libgrpc++-dev libgtest-dev liblld-19-dev
  libprotobuf-dev libprotozero-dev libre2-dev libsqlite3-dev libssl-dev
  libxgboost-dev libzip-dev libzstd-dev llvm-19-dev nlohmann-json3-dev protobuf-compiler
  protobuf-compiler-grpc python3-dev zlib1g-dev
)
test_packages=(
  binutils chromium chromium-driver fonts-dejavu-core jq libc6-arm64-cross libc6-dev-arm64-cross
  libgcc-12-dev-arm64-cross libgl1 libglib2.0-0 make ocl-icd-libopencl1 oclgrind openssl
  pocl-opencl-icd qemu-user
)
lint_packages=(clang-format-19 clang-tidy-19 git shellcheck)

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This step needs root, and there is no sudo. As root, run: $*" >&2
    return 1
  fi
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; going on as if these were installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# Makes a virtual environment hold a file's requirements; by default, .venv and the tests'.
# shellcheck disable=SC2120
install_python_packages() {
  local folder=${1:-.venv} requirements=${2:-tests/requirements.txt}
  cmp -s "$requirements" "$folder/requirements.txt" && return
  install_packages ca-certificates python3 python3-venv
  [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2
  cp "$requirements" "$folder/requirements.txt"
}

# Installs conda-forge's packages in a folder, for what Debian lacks. Fails without micromamba.
install_conda_packages() {
  local folder=$PWD/$1
  shift
  [ "$(cat "$folder/requested" 2>/dev/null)" != "$*" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Cannot install $* from conda-forge without micromamba; see docs/install.md." >&2
    return 1
  fi
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@" >&2 &&
    echo "$*" >"$folder/requested"
}
