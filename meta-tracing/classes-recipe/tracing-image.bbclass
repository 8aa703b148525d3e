# SPDX-License-Identifier: MIT
#
# The tracing image features. tracing.bbclass adds this to every image.

require conf/tracing-blackbox.inc

FEATURE_PACKAGES_tracing = "packagegroup-tracing"
FEATURE_PACKAGES_tracing-minimal = "packagegroup-tracing-minimal"
FEATURE_PACKAGES_tracing-blackbox = "oetrace-blackbox"
FEATURE_PACKAGES_tracing-lttng = "packagegroup-tracing-lttng"
FEATURE_PACKAGES_tracing-heap = "packagegroup-tracing-heap"
# The recorder on the device needs Jinja2 only to write Perfetto's configs.
FEATURE_PACKAGES_tracing-perfetto = "\
    packagegroup-tracing-perfetto \
    ${@bb.utils.contains('IMAGE_FEATURES', 'tracing', 'python3-jinja2', '', d)} \
"

TRACING_HEAP_SERVICES ?= ""
TRACING_HEAP_SERVICES[doc] = "Services that start with heapprofd's dormant library, in images with tracing-perfetto."

python () {
    lack = meta_tracing.features.unmet_need(
        d.getVar("IMAGE_FEATURES").split(),
        d.getVar("TRACING_KERNEL_FEATURES").split(),
        d.getVar("BBFILE_COLLECTIONS").split(),
    )
    if not lack and bb.utils.filter("IMAGE_FEATURES", "tracing-perfetto", d) and d.getVar("TRACING_HEAP_SERVICES"):
        lack = meta_tracing.heap_services.unmet_need(d.getVar("TCLIBC"), d.getVar("VIRTUAL-RUNTIME_tracebox"))
    if lack:
        raise bb.parse.SkipRecipe(lack)
}

# systemd mounts tracefs by itself, and would stop the boot over an fstab line that another kernel cannot serve.
tracing_mount_tracefs() {
    fstab="${IMAGE_ROOTFS}${sysconfdir}/fstab"
    if [ "${VIRTUAL-RUNTIME_init_manager}" != "systemd" ] && [ -f "$fstab" ] && ! grep -q "^[^#]*tracefs" "$fstab"; then
        echo "tracefs /sys/kernel/tracing tracefs nosuid,nodev,noexec 0 0" >> "$fstab"
    fi
}
ROOTFS_POSTPROCESS_COMMAND += "${@bb.utils.contains_any('IMAGE_FEATURES', 'tracing tracing-minimal tracing-perfetto', 'tracing_mount_tracefs', '', d)}"

python tracing_preload_heap_services() {
    folders = {name: d.getVar(name) for name in ("libdir", "sysconfdir", "systemd_system_unitdir")}
    for service in d.getVar("TRACING_HEAP_SERVICES").split():
        fault = meta_tracing.heap_services.preload(d.getVar("IMAGE_ROOTFS"), service, **folders)
        if fault:
            bb.fatal("TRACING_HEAP_SERVICES has '%s', but %s" % (service, fault))
}
tracing_preload_heap_services[vardeps] += "libdir sysconfdir systemd_system_unitdir"
ROOTFS_POSTPROCESS_COMMAND += "${@bb.utils.contains('IMAGE_FEATURES', 'tracing-perfetto', 'tracing_preload_heap_services', '', d)}"

# OE-Core's lttng-modules only warns when the kernel left it nothing to build.
python tracing_check_lttng_modules() {
    from oe.rootfs import image_list_installed_packages

    packages = image_list_installed_packages(d)
    if "lttng-modules" in packages and not any(name.startswith("kernel-module-lttng-tracer") for name in packages):
        bb.fatal(
            "lttng-modules came out empty, so LTTng could not trace the kernel. "
            "Its log.do_compile names the kernel option that it lacks."
        )
}
ROOTFS_POSTINSTALL_COMMAND += "${@bb.utils.contains('IMAGE_FEATURES', 'tracing-lttng', 'tracing_check_lttng_modules', '', d)}"
