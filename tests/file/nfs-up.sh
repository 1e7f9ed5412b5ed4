#!/bin/bash
# Usage: nfs-up.sh PACKAGES COMMAND...
# The first process of a User-Mode Linux that has no network device. It serves /mnt/export over
# its loopback, mounts that at /mnt/VERSION/NODE, runs the command, and powers off. Each mount has
# its own cache, as the nodes of a cluster do. PACKAGES is where .ci/install-nfs has unpacked them.
set -eu
trap 'echo o >/proc/sysrq-trigger; sleep 60' EXIT
packages=$1
shift
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:$packages/usr/sbin:$packages/sbin

tool() {
    LD_LIBRARY_PATH=$packages/usr/lib/x86_64-linux-gnu:$packages/lib/x86_64-linux-gnu "$@"
}

mount -t proc proc /proc
mount -t sysfs sys /sys
mkdir -p /dev/shm
for directory in /dev/shm /mnt /run /var/lib; do
    mount -t tmpfs tmpfs $directory
done
ip link set lo up

mkdir -p /mnt/{export,shared,kernel/lib} /var/lib/nfs/v4recovery /run/rpcbind
mount -t tmpfs -o size=64m tmpfs /mnt/export
ln -s "$packages/usr/lib/uml/modules" /mnt/kernel/lib/modules
ln -s "$packages/bin/kmod" /mnt/kernel/modprobe
tool /mnt/kernel/modprobe --dirname /mnt/kernel --all nfsd nfsv3 nfsv4

# rpcbind, which version 3 needs, wants an account, and the packages' tables of protocols.
cp -r "$packages/etc" /run/etc
cp /etc/{passwd,group,nsswitch.conf,ld.so.cache} /run/etc
echo '_rpc:x:999:65534::/run/rpcbind:' >>/run/etc/passwd
mount --bind /run/etc /etc

mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/{etab,rmtab}
tool rpcbind
tool exportfs -i -o rw,fsid=0,insecure,no_root_squash,no_subtree_check 127.0.0.1:/mnt/export
tool rpc.mountd
tool rpc.nfsd --grace-time 10 --lease-time 10 4

for node in a b; do
    mkdir -p /mnt/{3,4.0,4.1,4.2}/$node
    options=addr=127.0.0.1,proto=tcp,nosharecache
    mount -i -t nfs -o vers=3,nolock,$options 127.0.0.1:/mnt/export /mnt/3/$node
    for version in 4.0 4.1 4.2; do
        mount -i -t nfs -o vers=$version,clientaddr=127.0.0.1,$options 127.0.0.1:/ /mnt/$version/$node
    done
done
touch /mnt/4.2/a/ready # waits out the server's grace period
umount /etc

"$@"
