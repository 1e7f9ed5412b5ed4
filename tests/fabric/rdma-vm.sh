#!/bin/bash
# Usage: rdma-vm.sh PACKAGES SCRIPT
# Runs a bash script in an emulated machine that has a verbs device: Soft-RoCE's rxe0, on a dummy
# interface at 10.9.0.1. The machine has no network card, and sees this one's files, read-only.
# PACKAGES is where .ci/install-rdma-vm has unpacked them.
set -eu
packages=$(realpath "$1") script=$(realpath "$2") work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

modules=(virtio virtio_ring virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci)
modules+=(netfs fscache 9pnet 9pnet_virtio 9p configfs dummy crc32_generic)
modules+=(udp_tunnel ip6_udp_tunnel ib_core ib_uverbs ib_cm iw_cm rdma_cm rdma_ucm rdma_rxe)
mkdir -p "$work"/tree/{bin,host}
cp "$packages/bin/busybox" "$work/tree/bin/"
for name in "${modules[@]}"; do
    find "$packages/lib/modules" -name "$name.ko" -exec cp {} "$work/tree/" \;
done
cat >"$work/tree/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
# Twice, since which module needs which differs between the kernel's releases.
for name in ${modules[*]} ${modules[*]}; do insmod /\$name.ko 2>/dev/null; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mkdir /host/dev/shm
mount -t tmpfs shm /host/dev/shm
mount -t tmpfs run /host/run
ip link set lo up
ip address add 10.9.0.1/24 dev dummy0
ip link set dummy0 up
ulimit -l unlimited
PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot /host /bin/bash -c \
    'rdma link add rxe0 type rxe netdev dummy0 && bash $script'
poweroff -f
END
chmod +x "$work/tree/init"
(cd "$work/tree" && find . | "$packages/bin/busybox" cpio -o -H newc >"$work/initrd" 2>/dev/null)

export LD_LIBRARY_PATH=$packages/usr/lib/x86_64-linux-gnu:$packages/lib/x86_64-linux-gnu
export QEMU_MODULE_DIR=$packages/usr/lib/x86_64-linux-gnu/qemu
"$packages/usr/bin/qemu-system-x86_64" \
    -accel tcg -cpu max -m 1536 -nodefaults -nic none -display none -serial stdio -no-reboot \
    -L "$packages/usr/share/qemu" -L "$packages/usr/share/seabios" \
    -kernel "$packages"/boot/vmlinuz-* -initrd "$work/initrd" \
    -append 'console=ttyS0 quiet panic=-1' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null
