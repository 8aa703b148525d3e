# SPDX-License-Identifier: MIT
#
# The image features tracing and tracing-minimal. tracing.bbclass adds this to every image.

FEATURE_PACKAGES_tracing = "packagegroup-tracing"
FEATURE_PACKAGES_tracing-minimal = "packagegroup-tracing-minimal"

python () {
    features = bb.utils.filter("IMAGE_FEATURES", "tracing tracing-minimal", d)
    if features and "perf" not in d.getVar("TRACING_KERNEL_FEATURES").split():
        raise bb.parse.SkipRecipe(
            "IMAGE_FEATURES has '%s', which needs the kernel's perf group. "
            'Add to local.conf: TRACING_KERNEL_FEATURES:append = " perf"' % features
        )
}

# systemd mounts tracefs by itself, and would stop the boot over an fstab line that another kernel cannot serve.
tracing_mount_tracefs() {
    fstab="${IMAGE_ROOTFS}${sysconfdir}/fstab"
    if [ "${VIRTUAL-RUNTIME_init_manager}" != "systemd" ] && [ -f "$fstab" ] && ! grep -q "^[^#]*tracefs" "$fstab"; then
        echo "tracefs /sys/kernel/tracing tracefs nosuid,nodev,noexec 0 0" >> "$fstab"
    fi
}
ROOTFS_POSTPROCESS_COMMAND += "${@bb.utils.contains_any('IMAGE_FEATURES', 'tracing tracing-minimal', 'tracing_mount_tracefs', '', d)}"
