#!/bin/sh
# Makes kernel-logs.tar.xz in an empty folder: kernel-logs.sh LINUX_SOURCES. It leaves build/vmlinux there too.
# A small riscv64 kernel loads fault.ko, which warns, crosses two locks, hangs and oopses. After the restart that
# follows, the kernel's own copy of the last reports is read from pstore.
set -eu
module=$(dirname "$(realpath "$0")")/../../../recipes-tests/recipes-workload/tracing-test-module/files/fault.c
export ARCH=riscv CROSS_COMPILE=riscv64-linux-gnu- KBUILD_BUILD_USER=builder KBUILD_BUILD_HOST=builder
make -s -C "$1" O="$PWD/build" tinyconfig
for option in 64BIT ARCH_RV64I MMU FPU RISCV_SBI RISCV_ISA_C ARCH_VIRT SOC_VIRT TTY PRINTK PRINTK_TIME BUG KALLSYMS SERIAL_8250 \
    SERIAL_8250_CONSOLE SERIAL_OF_PLATFORM BLK_DEV_INITRD BINFMT_ELF SYSFS PROC_FS MODULES DEBUG_KERNEL DEBUG_BUGVERBOSE \
    DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT FRAME_POINTER PROVE_LOCKING DETECT_HUNG_TASK MISC_FILESYSTEMS PSTORE PSTORE_RAM; do
    "$1/scripts/config" --file build/.config --enable "$option"
done
"$1/scripts/config" --file build/.config --disable PSTORE_COMPRESS --set-val DEFAULT_HUNG_TASK_TIMEOUT 2
make -s -C build -j2 olddefconfig Image modules
mkdir -p module root/sys
cp "$module" module/
echo 'obj-m := fault.o' >module/Makefile
make -s -C build M="$PWD/module" KCFLAGS="-ffile-prefix-map=$PWD=/usr/src -ffile-prefix-map=$1=/usr/src/linux" modules
cp module/fault.ko .
cp fault.ko root/
riscv64-linux-gnu-gcc -static -O2 -x c -o root/init - <<'END'
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
    const char *kinds[] = {"warn", "lockdep", "hang", "oops"};
    mount("", "/sys", "sysfs", 0, 0);
    mount("", "/sys/fs/pstore", "pstore", 0, 0);
    FILE *kept = fopen("/sys/fs/pstore/dmesg-ramoops-0", "r");
    if (kept) {
        puts("PSTORE");
        for (int letter; (letter = getc(kept)) != EOF;) putchar(letter);
        puts("PSTORE");
        sleep(1);
        reboot(RB_POWER_OFF);
    }
    syscall(SYS_finit_module, open("/fault.ko", O_RDONLY), "", 0);
    for (int n = 0; n < 4; n++) write(open("/sys/module/fault/parameters/kind", O_WRONLY), kinds[n], strlen(kinds[n]));
}
END
(cd root && find . | cpio --create --quiet --format=newc) >root.cpio
timeout 200 qemu-system-riscv64 -M virt -m 256 -nodefaults -display none -serial file:whole.log -initrd root.cpio \
    -kernel build/arch/riscv/boot/Image \
    -append 'console=ttyS0 riscv_isa_fallback panic=-1 mem=240M ramoops.mem_address=0x8f800000 ramoops.mem_size=0x40000 ramoops.record_size=0x10000'
sed -n '/Linux version/,/^OpenSBI/p' whole.log | sed '/^OpenSBI/,$d' >console.log
sed -n '/^PSTORE/,/^PSTORE/p' whole.log | grep -v ^PSTORE | tr -d '\r' >dmesg-ramoops-0
tar -cJf kernel-logs.tar.xz --owner=0 --group=0 console.log dmesg-ramoops-0 fault.ko
