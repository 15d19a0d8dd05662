# Shared by the install scripts: the cache folder and the package installers.
set -euo pipefail

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/benchrun-servers
export UV_SYSTEM_CERTS=1 UV_PYTHON_DOWNLOADS=never UV_CACHE_DIR=$cache/uv-cache
mkdir -p "$cache"

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    tail -n 20 <<<"$output" >&2
    return 1
  }
}

# `install_once NAME VERSION STEP` runs STEP with the folder and the version. An environment cannot be moved into
# place, so a marker tells a whole one from an interrupted one.
install_once() {
  local name=$1 version=$2 step=$3
  [ ! -e "$cache/$name/installed-$version" ] || return 0
  echo "installing $name $version"
  rm -rf "${cache:?}/$name"
  "$step" "$cache/$name" "$version"
  touch "$cache/$name/installed-$version"
}

conda_environment() {
  local folder=$1
  shift
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
}

uv() {
  if [ ! -x "$cache/uv/bin/uv" ]; then
    python3 -m venv "$cache/uv"
    "$cache/uv/bin/pip" install --quiet uv
  fi
  "$cache/uv/bin/uv" "$@"
}

pip_install() {
  local folder=$1
  shift
  uv pip install --quiet --python "$folder/bin/python" "$@"
}

# vLLM's official wheel, with all that it needs but the packages for GPUs. Further arguments are conda packages.
vllm_wheel() {
  local folder=$1 version=$2
  shift 2
  local gpu_only='^(torch|nvidia|flashinfer|pynv|tilelang|nvtx|fastsafe|instanttensor|quack|tokenspeed|humming|apache-tvm)'
  conda_environment "$folder" python=3.13 "$@"
  pip_install "$folder" --no-deps "vllm==$version"
  sed -n 's/^Requires-Dist: //p' "$folder"/lib/python3.13/site-packages/vllm-*.dist-info/METADATA |
    grep -v 'extra ==' | grep -viE "$gpu_only" >"$folder/requirements.txt"
  pip_install "$folder" --requirements "$folder/requirements.txt" --excludes <(echo triton)
}

# Unpacked and not installed, so that no service starts.
unpack_debian_package() {
  local package=$1 folder=$2
  mkdir -p "$folder"
  apt-get update --quiet=2
  (cd "$folder" && quietly apt-get download --quiet=2 "$package")
  dpkg --extract "$folder"/*.deb "$folder"
  rm "$folder"/*.deb
}
