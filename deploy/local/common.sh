# shellcheck shell=bash disable=SC2034
# Shared by the scripts in this folder.
set -euo pipefail
shopt -s nullglob

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
ROOT=$(realpath "$HERE/../..")
# Downloads, images and the state of the cluster. Keep the path short: it holds sockets.
CACHE=$(realpath -m "${VARNISH_OPERATOR_CACHE:-/var/cache/varnish-operator}")
IMAGES=$CACHE/images
DIST=${CARGO_TARGET_DIR:-$ROOT/target}/dist
OPERATOR_IMAGE=localhost/varnish-operator:local

export VARNISH_OPERATOR_CACHE=$CACHE
export VARNISH_IMAGE=${VARNISH_IMAGE:-localhost/varnish:trixie}
export PATH=$CACHE/bin:$PATH:/usr/sbin:/sbin
# Nothing here reads or writes the user's own configuration.
export KUBECONFIG=/dev/null KUBECACHEDIR=$CACHE/kubectl
export HELM_CACHE_HOME=$CACHE/helm HELM_CONFIG_HOME=$CACHE/helm HELM_DATA_HOME=$CACHE/helm

say() { echo "[$(basename "$0") ${SECONDS}s] $*" >&2; }
die() {
  say "$@"
  exit 1
}
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}
has() { command -v "$1" >/dev/null; }
need_root() { ((EUID == 0)) || die "$1 needs root; try: sudo --preserve-env=PATH,HOME make ..."; }
no_proxies() { unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY; }

# debian SUITE TARGET OPTION...: Debian's packages in a folder or archive, and not on this machine.
debian() {
  # unshare: the mounts of an interrupted build vanish with it.
  unshare --mount mmdebstrap --quiet "${@:3}" "$1" "$2" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
}
