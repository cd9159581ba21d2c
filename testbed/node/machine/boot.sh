#!/bin/bash
# Runs in the emulated machine: joins the cluster with the settings that testbed.node.vm shares.
set -eu
share() { mkdir -p "$2"; mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 "$1" "$2"; }
share settings /settings
. /settings/environment
share programs "$PROGRAMS"   # at the host's path, which conda writes into its programs
busybox hostname "$NAME"
busybox ip link set lo up
busybox ip addr add "$ADDRESS/24" dev eth0
busybox ip link set eth0 up
busybox ip route add default via "$GATEWAY"
containerd --config /settings/containerd.toml &
until [ -S /run/containerd/containerd.sock ]; do sleep .5; done
exec kubelet --kubeconfig /settings/kubeconfig --config /settings/kubelet.yaml --node-ip "$ADDRESS"
