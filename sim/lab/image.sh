#!/bin/sh
# usage: image.sh FOLDER
# Makes the guest's kernel and initramfs from Debian's kernel package, which is not installed.
set -eu
PATH=$PATH:/usr/sbin:/sbin
folder=$1
modules='virtio_pci virtio_console 9pnet_virtio 9p dummy tun rdma_rxe rdma_ucm'

fail() {
    echo "rdmasim: cannot make the guest's image: $*" >&2
    exit 2
}

# Debian 12 has 6.12 beside its usual kernel.
download() {
    for meta in linux-image-6.12-amd64 linux-image-amd64; do
        name=$(apt-cache depends "$meta" 2>/dev/null | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
        [ -z "$name" ] || break
    done
    [ -n "$name" ] ||
        fail "apt knows no kernel package; run apt-get update, or set RDMASIM_LAB_KERNEL to a .deb"
    echo "rdmasim: downloading $name for the guest, once" >&2
    # Later releases keep the kernel and its modules in packages of their own.
    parts=$(apt-cache depends "$name" | sed -En 's/^ *Depends: (linux-(base|binary|modules)-.*)/\1/p')
    # shellcheck disable=SC2086
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$name" $parts ||
        fail "apt-get download failed"
}

for tool in dpkg-deb depmod modprobe cpio xz busybox; do
    command -v $tool >/dev/null || fail "$tool is missing; see rdmasim doctor"
done
! ldd "$(command -v busybox)" >/dev/null 2>&1 || fail "busybox is not static; install busybox-static"
mkdir -p "${folder%/*}"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 2' INT TERM HUP
given=${RDMASIM_LAB_KERNEL:+$(realpath "$RDMASIM_LAB_KERNEL")}
cd "$work"
[ -n "$given" ] || download
for package in "${given:-.}" "${given:-.}"/*.deb; do
    [ ! -f "$package" ] || dpkg-deb -x "$package" tree || fail "$package is not a Debian package"
done
[ -d tree ] || fail "$given holds no .deb"
[ -e tree/lib ] || ln -s usr/lib tree/lib
version=$(ls tree/lib/modules) || fail "the package holds no kernel modules"
depmod -b tree "$version"

mkdir -p image root/bin root/dev root/proc root/sys root/modules
# Older kernels load rxe's checksum by name.
modprobe -d tree -S "$version" --show-depends crc32_generic >order 2>/dev/null || true
# shellcheck disable=SC2086
modprobe -d tree -S "$version" -a --show-depends $modules >>order || fail "$version lacks a module"
awk '$1 == "insmod" && !seen[$2]++ { print 100 + ++count, $2 }' order | while read -r rank path; do
    xz -dcf "$path" >"root/modules/$rank.ko"
done
cp "$(command -v busybox)" root/bin/busybox
# All that may change between runs comes through the first port.
cat >root/init <<'END'
#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
for try in $(seq 200); do cat /dev/vport*p1 >/job 2>/dev/null && [ -s /job ] && break; sleep 0.05; done
. /job
END
chmod +x root/init
(cd root && find . | cpio -o -H newc --quiet) >image/initramfs
cp "$(find tree -type f -name 'vmlinuz*' | head -1)" image/kernel || fail "the package holds no kernel"
echo "$version" >image/version

# A /dev/kvm that opens may still not run a guest. This one has no root, so it panics and ends.
if timeout 10 qemu-system-x86_64 -accel kvm -cpu host -nodefaults -nic none -display none -no-reboot \
    -kernel image/kernel -append 'panic=-1 console=ttyS0' -serial file:boot </dev/null 2>/dev/null &&
    grep -q 'Unable to mount root' boot; then
    touch image/kvm
fi
mv -T image "$folder" 2>/dev/null || [ -d "$folder" ]
