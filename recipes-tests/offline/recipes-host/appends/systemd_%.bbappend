# Debian serves the source of systemd 257, which is for glibc alone and has no such option.
EXTRA_OEMESON:remove = "-Dlibc=${TCLIBC}"

# Its one MIME type would take GLib, and the rest is for packages that no image installs.
DEPENDS:remove = "shared-mime-info"
PACKAGE_WRITE_DEPS:remove = "shared-mime-info-native"
RDEPENDS:${PN}-ukify = ""
RRECOMMENDS:${PN}-container = ""
RRECOMMENDS:${PN}:remove = "e2fsprogs-e2fsck ${PN}-mime"
do_install:append() {
    rm -rf ${D}${MIMEDIR}
}

# Meson 1.0 does not find it under the name that the cross file gives.
export PKG_CONFIG = "pkg-config"
