#!/bin/busybox sh
# The emulated machine's first process: mounts its disk and hands over to systemd.
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done
mount -t ext4 /dev/vda /new
exec switch_root /new /lib/systemd/systemd --unit=node.service
