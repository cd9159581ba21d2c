#!/bin/bash
# run.sh COMMAND...: builds the image, starts a sealed one-node cluster, runs the command in it, and removes it all.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
cd "$here/../.."
fail() { echo "The node tests need $*." >&2; exit 1; }
[ "$(id -u)" = 0 ] || fail root
[ -d /sys/fs/cgroup/cpuset ] || fail "Linux with the cgroup v1 hierarchies mounted"
for tool in buildah debootstrap nft iptables ip openssl apt-get qemu-system-x86_64 mkfs.ext4 cpio depmod; do
  command -v $tool >/dev/null || fail $tool
done

NODE_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/qosgate-testbed/node
NODE_TOOLS=$NODE_CACHE/tools
NODE_WORK=$(mktemp -d)
K8S_BIN=$NODE_WORK/bin
export NODE_CACHE NODE_TOOLS NODE_WORK K8S_BIN
trap '"$here/node.sh" down; rm -rf --one-file-system "$NODE_WORK"' EXIT

# Unpacked, not installed, so that no service is registered on the machine.
if [ ! -e "$NODE_TOOLS.complete" ]; then
  mkdir -p "$NODE_TOOLS"
  (cd "$NODE_WORK" && apt-get download -qq -o APT::Sandbox::User=root containerd runc containernetworking-plugins busybox-static)
  for package in "$NODE_WORK"/*.deb; do dpkg -x "$package" "$NODE_TOOLS"; done
  touch "$NODE_TOOLS.complete"
fi
.venv/bin/python -m testbed.programs "$K8S_BIN"
"$here/images.sh"
"$here/machine/build.sh"
"$here/node.sh" up
"$here/node.sh" exec "$@"
