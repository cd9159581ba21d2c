#!/bin/bash
# A one-node Kubernetes cluster with a real kubelet, sealed in its own namespaces. Needs root, cgroup v1.
#   node.sh up [IMAGE.tar...]   start; the archives must include the pause image (default: images/*.tar)
#   node.sh exec CMD...         run CMD inside, with KUBECONFIG, kubectl, helm and ctr set up
#   node.sh down                stop everything and delete all state
# Settings: NODE_WORK (scratch), K8S_BIN (the Kubernetes programs), NODE_TOOLS (containerd, runc and CNI, unpacked).
# run.sh sets them. The node's addresses exist only inside its network namespace, which has no way out.
set -euo pipefail
SELF=$(readlink -f "$0"); HERE=${NODE_WORK:?set NODE_WORK to a scratch folder}
S=$HERE/state; T=${NODE_TOOLS:?set NODE_TOOLS to the unpacked packages}
export PATH=${K8S_BIN:?set K8S_BIN to the folder with the Kubernetes programs}:$T/usr/bin:$T/usr/sbin:$PATH
export KUBECONFIG=$S/kubeconfig KUBECACHEDIR=$S/cache CONTAINERD_NAMESPACE=k8s.io
export HELM_CACHE_HOME=$S/helm HELM_CONFIG_HOME=$S/helm HELM_DATA_HOME=$S/helm
IP=10.200.0.1 VM_IP=10.202.0.2 PODS=10.201.0.0/24 SERVICES=10.96.0.0/24

die() { echo "node.sh: $*" >&2; exit 1; }
await() { local what=$1 end=$((SECONDS + 90)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS < end)) || die "timed out waiting for $what; see $S/log"; sleep .3; done
  echo "${SECONDS}s $what"; }
start() { "$@" >"$S/log/$1.log" 2>&1 </dev/null & }
born() { cut -d' ' -f22 "/proc/$1/stat" 2>/dev/null; }
init_pid() { local p t; read -r p t 2>/dev/null <"$S/pid" && [ "$(born "$p")" = "$t" ] && echo "$p"; }

# Join a fresh child of our own cgroup in each hierarchy, so limits on the caller still apply.
launch() {
  local ctl path d f
  while IFS=: read -r _ ctl path; do
    ctl=${ctl#name=}; d=/sys/fs/cgroup/${ctl:-unified}${path%/}/testnode-$$
    mkdir "$d"; echo "$d" >>"$S/cgroups"
    if [ "$ctl" = cpuset ]; then for f in cpus mems; do cat "$d/../cpuset.$f" >"$d/cpuset.$f"; done; fi
    echo $$ >"$d/cgroup.procs"
  done <<<"$(cat /proc/self/cgroup)"
  exec unshare --net --mount --pid --uts --ipc --cgroup --propagation private --fork --kill-child --mount-proc "$SELF" _init
}

seal() {
  local ctl d f mounts; mounts=$(awk '$3 ~ /^cgroup2?$/ {print $2, $3, $4}' /proc/mounts)
  hostname node
  umount -R /sys; mount -t sysfs -o ro sysfs /sys 2>/dev/null || { mount -t sysfs sysfs /sys; mount -o remount,bind,ro /sys; }
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup   # from here on, only our own subtree is visible
  while read -r d f ctl; do
    mkdir "$d"; mount -t "$f" -o "$ctl" "$f" "$d"; mkdir "$d/pods"
  done <<<"$mounts"
  for f in cpus mems; do cat /sys/fs/cgroup/cpuset/cpuset.$f >/sys/fs/cgroup/cpuset/pods/cpuset.$f; done
  # Hard-coded paths: sockets, device plugins, CNI cache, container log links.
  mount -t tmpfs tmpfs /run
  for d in /var/lib /var/log; do mkdir -p "$S$d"; mount --bind "$S$d" $d; done
  # /proc/sys is read-only, except the per-namespace net tree. Kubelet sees the values it insists on.
  mount --bind /proc/sys /proc/sys; mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,ro /proc/sys
  mkdir /run/mask
  for f in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
           kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    d=/run/mask/$(basename "${f%=*}"); echo "${f#*=}" >"$d"; mount --bind "$d" "/proc/sys/${f%=*}"
  done
  mount --make-rshared /   # after "private": a new peer group, nothing propagates out
  ip link set lo up
  ip link add node0 type veth peer name node1   # both ends stay in here
  ip addr add $IP/24 dev node0; ip link set node0 up; ip link set node1 up
  ip route add $SERVICES dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

configure() {
  local token; token=$(openssl rand -hex 16); mkdir cni
  echo "$token,admin,1,system:masters" >tokens.csv
  openssl genrsa -out sa.key 2048 2>/dev/null
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7)
  "${new[@]}" -subj /CN=test-ca -keyout ca.key -out ca.crt 2>/dev/null
  "${new[@]}" -subj /O=system:masters/CN=node -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext "subjectAltName=IP:127.0.0.1,IP:$IP,IP:$VM_IP,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  cat >kubeconfig <<EOF
apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://$IP:6443", certificate-authority: $S/ca.crt}}]
users: [{name: u, user: {token: "$token"}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
current-context: c
EOF
  cat >cni/10-pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$PODS"}}]}
EOF
  cat >containerd.toml <<EOF
version = 2
root = "$S/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true # Without CAP_SYS_RESOURCE no sandbox could start otherwise.
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$T/usr/lib/cni"
conf_dir = "$S/cni"
EOF
  cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /pods
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: $(cat /proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -Hn)
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
tlsCertFile: $S/tls.crt
tlsPrivateKeyFile: $S/tls.key
authentication: {x509: {clientCAFile: $S/ca.crt}}
EOF
}

# PID 1 of the namespaces: when it dies the kernel ends every process, mount and interface in them.
init() {
  [ $$ = 1 ] || die "_init is internal"
  seal; cd "$S"; configure
  start etcd --data-dir /run/etcd
  start containerd --config containerd.toml
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $IP --service-cluster-ip-range $SERVICES \
    --tls-cert-file tls.crt --tls-private-key-file tls.key --client-ca-file ca.crt --token-auth-file tokens.csv \
    --allow-privileged --authorization-mode RBAC --service-account-key-file sa.key --service-account-signing-key-file sa.key \
    --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate tls.crt --kubelet-client-key tls.key --kubelet-certificate-authority ca.crt
  await containerd ctr version
  while read -r f; do ctr images import "$f"; done <images
  await apiserver kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --root-ca-file ca.crt \
    --service-account-private-key-file sa.key --flex-volume-plugin-dir /var/lib/kubelet/volumeplugins
  start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  start kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip $IP
  await registered kubectl get node node
  start kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --cluster-cidr $PODS --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 --oom-score-adj "$(cat /proc/self/oom_score_adj)"
  await ready kubectl wait --for condition=Ready node/node --timeout 1s
  await untainted sh -c '[ -z "$(kubectl get node node -o jsonpath={.spec.taints})" ]'
  await serviceaccount kubectl get serviceaccount/default configmap/kube-root-ca.crt
  await services sh -c 'nft list table ip kube-proxy | grep -q 10.96.0.1'
  touch ready
  while :; do sleep 3600 & wait $! || :; done
}

up() {
  [ ! -e "$S" ] || die "$S exists; run down first"
  (($#)) || set -- "$HERE"/images/*.tar
  mkdir -m 700 "$S"; mkdir "$S/log"; : >"$S/cgroups"; readlink -f "$@" >"$S/images"
  setsid "$SELF" _launch >"$S/log/init.log" 2>&1 </dev/null &
  local outer=$! p=
  until [ -e "$S/ready" ]; do
    kill -0 $outer 2>/dev/null || { cat "$S/log/init.log" >&2; die "start failed; logs are in $S/log until down"; }
    if [ -z "$p" ] && [ "$(cat /proc/$outer/comm)" = unshare ] && p=$(pgrep -P $outer); then echo "$p $(born "$p")" >"$S/pid"; fi
    sleep .1
  done
  cat "$S/log/init.log"
}

down() {
  [ -e "$S/cgroups" ] || return 0
  local p d i
  if p=$(init_pid); then kill -KILL "$p"; fi
  while read -r d; do
    for i in $(seq 100); do [ -d "$d" ] || break; find "$d" -depth -type d -delete 2>/dev/null || sleep .1; done
    [ ! -d "$d" ] || die "cgroup $d is still in use"
  done <"$S/cgroups"
  rm -rf --one-file-system "$S"
}

cmd=${1:-}; shift || :
case $cmd in
  up) up "$@" ;;
  exec) p=$(init_pid) || die "not running"; exec nsenter -t "$p" -n -m -p -u -i -C --wdns="$PWD" -- "$@" ;;
  down) down ;;
  _launch) launch ;;
  _init) init ;;
  *) sed -n '2,7s/^# \?//p' "$SELF"; exit 2 ;;
esac
