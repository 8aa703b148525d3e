# SPDX-License-Identifier: MIT
#
# The settings of the image feature tracing-blackbox. tracing-image.bbclass requires this.

TRACING_BLACKBOX_DEFAULT_DIR = "${localstatedir}/lib/oetrace-blackbox"
TRACING_BLACKBOX_DIR ?= "${TRACING_BLACKBOX_DEFAULT_DIR}"
TRACING_BLACKBOX_DIR[doc] = "The directory for incidents. It has to survive a restart, and had best survive an update."
TRACING_BLACKBOX_ROOM_KIB ?= "16384"
TRACING_BLACKBOX_ROOM_KIB[doc] = "The most that the directory holds. The oldest incidents then make room."
TRACING_BLACKBOX_DAILY_KIB ?= "16384"
TRACING_BLACKBOX_DAILY_KIB[doc] = "The most that the black box writes in a day."
TRACING_BLACKBOX_REPEATS ?= "3"
TRACING_BLACKBOX_REPEATS[doc] = "How many incidents of one fault are kept in a day. The rest are counted."
TRACING_BLACKBOX_RING_KIB ?= "1536"
TRACING_BLACKBOX_RING_KIB[doc] = "The size of the ring, for all CPUs together."
TRACING_BLACKBOX_MARKERS ?= ""
TRACING_BLACKBOX_MARKERS[doc] = "Texts that make an incident when a program writes one to trace_marker."
TRACING_BLACKBOX_PRESSURE ?= "cpu=80 memory=30 io=80"
TRACING_BLACKBOX_PRESSURE[doc] = "The percentage of the time in which tasks have to wait for each resource to make an incident."
TRACING_BLACKBOX_PRESSURE_SECONDS ?= "60"
TRACING_BLACKBOX_PRESSURE_SECONDS[doc] = "For how long that pressure has to last."
TRACING_BLACKBOX_ID_FILE ?= ""
TRACING_BLACKBOX_ID_FILE[doc] = "A file on the device whose first line is its ID. Without one, it makes up an ID and keeps that."

python tracing_set_up_blackbox() {
    from pathlib import Path

    is_default = d.getVar("TRACING_BLACKBOX_DIR", False) == "${TRACING_BLACKBOX_DEFAULT_DIR}"
    if is_default and bb.utils.filter("IMAGE_FEATURES", "read-only-rootfs", d):
        bb.fatal(
            "With read-only-rootfs, %s is lost at each restart. "
            "Set TRACING_BLACKBOX_DIR to a directory on a writable partition." % d.getVar("TRACING_BLACKBOX_DIR")
        )
    try:
        settings = meta_tracing.blackbox.settings(lambda name: d.getVar(name) or "")
    except ValueError as error:
        bb.fatal(str(error))
    etc = Path(d.expand("${IMAGE_ROOTFS}${sysconfdir}"))
    (etc / "oetrace-blackbox.conf").write_text(settings, encoding="utf-8")
    units = Path(d.expand("${IMAGE_ROOTFS}${systemd_system_unitdir}"))
    meta_tracing.blackbox.fit_into_systemd(units, etc / "systemd/system", d.getVar("TRACING_BLACKBOX_DIR"))
}
tracing_set_up_blackbox[vardeps] += "\
    IMAGE_BASENAME SYMBOL_STORE_RELEASE TRACING_BLACKBOX_DAILY_KIB TRACING_BLACKBOX_ID_FILE TRACING_BLACKBOX_MARKERS \
    TRACING_BLACKBOX_PRESSURE TRACING_BLACKBOX_PRESSURE_SECONDS TRACING_BLACKBOX_REPEATS TRACING_BLACKBOX_RING_KIB \
    TRACING_BLACKBOX_ROOM_KIB \
"
ROOTFS_POSTPROCESS_COMMAND += "${@bb.utils.contains('IMAGE_FEATURES', 'tracing-blackbox', 'tracing_set_up_blackbox', '', d)}"
