# SPDX-License-Identifier: MIT
#
# The kernel hook, which tracing.bbclass adds to every kernel recipe. It sets the options of
# TRACING_KERNEL_FEATURES, and deploys the vmlinux and vDSOs that belong to the kernel that boots.

require conf/tracing-kernel-options.inc

TRACING_KERNEL_REQUIRED_OPTIONS = "${@meta_tracing.kconfig.group_options(d, 'TRACING_KERNEL_REQUIRED')}"
TRACING_KERNEL_OPTIONAL_OPTIONS = "${@meta_tracing.kconfig.group_options(d, 'TRACING_KERNEL_OPTIONAL')}"

# Only the options of the groups in use belong in the signature.
TRACING_KERNEL_REQUIRED_OPTIONS[vardepvalue] = "${TRACING_KERNEL_REQUIRED_OPTIONS}"
TRACING_KERNEL_OPTIONAL_OPTIONS[vardepvalue] = "${TRACING_KERNEL_OPTIONAL_OPTIONS}"

python () {
    known = sorted(d.getVarFlags("TRACING_KERNEL_REQUIRED"))
    for group in d.getVar("TRACING_KERNEL_FEATURES").split():
        if group not in known:
            bb.fatal("TRACING_KERNEL_FEATURES has no group '%s'. The groups are: %s" % (group, " ".join(known)))
}

python tracing_merge_config() {
    meta_tracing.kconfig.merge_into_file(
        d.expand("${KCONFIG_CONFIG_ROOTDIR}/.config"),
        d.expand("${TRACING_KERNEL_OPTIONAL_OPTIONS} ${TRACING_KERNEL_REQUIRED_OPTIONS}").split(),
        d.getVar("TRACING_KERNEL_KEEP_OFF").split(),
    )
}

# Not KERNEL_CONFIG_COMMAND: a recipe's own may start again from a defconfig.
tracing_settle_config() {
    oe_runmake -C ${S} O=${B} olddefconfig
}

python tracing_check_config() {
    from meta_tracing.kconfig_check import dropped_options

    faults = dropped_options(
        d.expand("${KCONFIG_CONFIG_ROOTDIR}/.config"),
        d.getVar("TRACING_KERNEL_REQUIRED_OPTIONS").split(),
        d.getVar("S"),
        d.getVar("ARCH"),
    )
    if faults:
        bb.fatal(
            "The final .config lacks options that TRACING_KERNEL_FEATURES requires:\n  %s\n"
            "Meet the dependency in the kernel's configuration, or take the group out of TRACING_KERNEL_FEATURES."
            % "\n  ".join(faults)
        )
}

# Post-functions run after whatever a vendor appends to do_configure, or replaces it with.
do_configure[postfuncs] += "tracing_merge_config tracing_settle_config tracing_check_config"

# In do_deploy these files share an sstate object with the kernel image, so the two cannot drift apart.
tracing_deploy_symbols() {
    symbols="${DEPLOYDIR}/${KERNEL_PACKAGE_NAME}-symbols"

    # Bundling an initramfs links vmlinux again, and moves the result aside if it is the boot image.
    vmlinux="${B}/vmlinux"
    if [ "${INITRAMFS_IMAGE_BUNDLE}" = "1" ] && [ -f "$vmlinux.initramfs" ]; then
        vmlinux="$vmlinux.initramfs"
    fi
    install -D -m 0644 "$vmlinux" "$symbols/vmlinux"

    find "${B}/arch" -name "*vdso*.so.dbg" | while read -r vdso; do
        install -D -m 0644 "$vdso" "$symbols/$(basename "$(dirname "$vdso")")/$(basename "$vdso" .dbg)"
    done
}
do_deploy[postfuncs] += "tracing_deploy_symbols"

python tracing_strip_installed_images() {
    meta_tracing.kernel_dwarf.strip_installed_images(d)
}
do_install[postfuncs] += "tracing_strip_installed_images"

python tracing_strip_deployed_files() {
    meta_tracing.kernel_dwarf.strip_deployed_files(d)
}
do_deploy[postfuncs] += "tracing_strip_deployed_files"
