# SPDX-License-Identifier: MIT
# Not called gn-native, which would clash with the recipes of OE-Core and of meta-chromium.
SUMMARY = "GN, which writes the build files of tracebox"
DESCRIPTION = "GN, which writes the build files of tracebox. OE-Core has it only after scarthgap."
HOMEPAGE = "https://gn.googlesource.com/gn"
SECTION = "devel"
LICENSE = "BSD-3-Clause"
LIC_FILES_CHKSUM = "file://LICENSE;md5=0fca02217a5d49a14dfe2d11837bb34d"

DEPENDS = "ninja-native"

SRC_URI = "${DEBIAN_MIRROR}/main/g/generate-ninja/generate-ninja_0.0~git${PV}.487f835.orig.tar.gz;subdir=${BP};striplevel=1"
SRC_URI[sha256sum] = "89ce1537ed5aead6cbb4fb7ba377d48b9bd9de1da9ba2cea2c71c65cfea17078"

B = "${WORKDIR}/build"

inherit_defer native

do_configure() {
    python3 ${S}/build/gen.py --out-path=${B} --allow-warnings --no-last-commit-position --no-static-libstdc++ --no-strip
    # The version would come from a Git history, which the archive lacks.
    printf '#define LAST_COMMIT_POSITION_NUM 0\n#define LAST_COMMIT_POSITION "${PV}"\n' > ${B}/last_commit_position.h
}
do_configure[cleandirs] = "${B}"

do_compile() {
    ninja ${PARALLEL_MAKE} gn
}

do_install() {
    install -D -m 0755 -t ${D}${bindir} ${B}/gn
}
