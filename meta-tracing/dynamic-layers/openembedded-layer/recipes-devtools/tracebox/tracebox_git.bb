# SPDX-License-Identifier: MIT
SUMMARY = "Perfetto's recorder, with its profilers for call stacks and the heap"
DESCRIPTION = "tracebox with traced_perf and heapprofd, and the library to preload for heapprofd. GCC builds them."
HOMEPAGE = "https://perfetto.dev"
SECTION = "devel"
LICENSE = "Apache-2.0 & BSD-2-Clause & BSD-3-Clause & PD"
LIC_FILES_CHKSUM = "\
    file://LICENSE;md5=3b06e43f2e368eb8663632d529232353 \
    file://buildtools/android/external/lzma/NOTICE;md5=f674f0d130de10683e9761e84871d546 \
    file://buildtools/android/system/libbase/NOTICE;md5=e832036c59491b20e1665b084eaee6cf \
    file://buildtools/android/system/unwinding/libunwindstack/LICENSE_BSD;md5=df956ac73f0b44ac6cdf59f596d5c292 \
"

DEPENDS = "${TRACEBOX_GN} ninja-native protobuf-native zlib"
# OE-Core has GN only after scarthgap.
TRACEBOX_GN = "${@bb.utils.contains('LAYERSERIES_CORENAMES', 'scarthgap', 'tracebox-gn-native', 'gn-native', d)}"

PV = "56.0+git"

TRACEBOX_PERFETTO_URI = "git://github.com/google/perfetto.git;protocol=https;nobranch=1;destsuffix=${BP}"
# libunwindstack and what it needs, in one archive in place of six repositories.
TRACEBOX_ANDROID_URI = "${DEBIAN_MIRROR}/main/a/android-platform-tools/android-platform-tools_34.0.5.orig.tar.xz"
# The archive is named for its own version.
# nooelint: oelint.vars.downloadfilename
SRC_URI = "\
    ${TRACEBOX_PERFETTO_URI} \
    ${TRACEBOX_ANDROID_URI};name=android;subdir=${BP}/buildtools/android \
    file://0001-Leave-the-processor-and-the-run-path-to-the-distro.patch \
    file://0002-Build-with-Android-s-platform-tools-34.patch \
    file://0003-Build-the-profilers-with-GCC.patch \
    file://0004-libunwindstack-strip-signed-return-addresses-without.patch \
    file://0005-Keep-the-last-stacks-of-a-process-that-ends.patch \
    file://0006-traced_perf-follow-a-process-through-exec.patch \
    file://0007-heapprofd-a-central-daemon-and-a-dormant-client-for-.patch \
    file://0008-heapprofd-give-the-peak-beside-continuous-dumps.patch \
    file://0009-heapprofd-keep-frees-in-order-with-allocations.patch \
    file://0010-heapprofd-unwind-32-bit-programs-built-by-GCC.patch \
    file://0011-libunwindstack-forget-DWARF-s-error-on-ARM.patch \
    file://0012-kallsyms-keep-one-name-for-an-address.patch \
"
SRC_URI[android.sha256sum] = "4893f6a85b205f1df2c35cde5d6ca3bedd5e9f19afdb3b5ac781e647aa2243f4"
# Release 56.0 with the fixes that Chromium 150 ships.
SRCREV = "9ede949f025303868fa0c42418f122ac47312539"

B = "${WORKDIR}/build"

COMPATIBLE_HOST = "(i.86|x86_64|aarch64|arm).*-linux.*"

TRACEBOX_CPU = "${TARGET_ARCH}"
TRACEBOX_CPU:aarch64 = "arm64"
TRACEBOX_CPU:x86 = "x86"
TRACEBOX_CPU:x86-64 = "x64"

# heapprofd's library calls glibc's allocator by its internal names.
TRACEBOX_HEAPPROFD = "false"
TRACEBOX_HEAPPROFD:libc-glibc = "true"

do_configure() {
    for name in core libbase libprocinfo logging unwinding; do
        ln -sfn android/system/$name ${S}/buildtools/android-$name
    done
    ln -sfn android/external/lzma ${S}/buildtools/lzma

    # The plugins for protoc call Abseil, which they find through libprotobuf.
    cat > ${B}/args.gn <<'ARGUMENTS'
is_debug = false
is_clang = false
use_custom_libcxx = false
skip_buildtools_check = true
monolithic_binaries = true
perfetto_enable_git_rev_version_header = false
perfetto_use_system_protobuf = true
perfetto_use_system_sqlite = true
perfetto_use_system_zlib = true

enable_perfetto_heapprofd = ${TRACEBOX_HEAPPROFD}
enable_perfetto_traced_perf = true
enable_perfetto_benchmarks = false
enable_perfetto_etm_importer = false
enable_perfetto_integration_tests = false
enable_perfetto_llvm_demangle = false
enable_perfetto_re2 = false
enable_perfetto_trace_processor_linenoise = false
enable_perfetto_trace_processor_mac_instruments = false
enable_perfetto_ui = false
enable_perfetto_unittests = false
enable_perfetto_x64_cpu_opt = false

ar = "${BUILD_AR}"
cc = "${BUILD_CC}"
cxx = "${BUILD_CXX}"
strip = ""
extra_host_cflags = "${BUILD_CPPFLAGS} -O0 -g0"
extra_host_ldflags = "${BUILD_LDFLAGS} -Wl,--copy-dt-needed-entries"

target_os = "linux"
target_cpu = "${TRACEBOX_CPU}"
target_triplet = "${TARGET_SYS}"
target_ar = "${AR}"
target_cc = "${CC}"
target_cxx = "${CXX}"
target_strip = ""
extra_target_cflags = "${CFLAGS}"
extra_target_cxxflags = "${CXXFLAGS}"
extra_target_asmflags = "${DEBUG_PREFIX_MAP}"
extra_target_ldflags = "${LDFLAGS} -Wl,--gc-sections"
ARGUMENTS
    gn gen --root=${S} ${B}
}
do_configure[cleandirs] = "${B}"

do_compile() {
    ninja ${PARALLEL_MAKE} tracebox
    if ${TRACEBOX_HEAPPROFD}; then
        ninja ${PARALLEL_MAKE} libheapprofd_glibc_preload.so
    fi
}
do_compile[progress] = "outof:^\[(\d+)/(\d+)\]\s+"

do_install() {
    install -D -m 0755 -t ${D}${bindir} ${B}/tracebox
    if ${TRACEBOX_HEAPPROFD}; then
        install -D -m 0755 -t ${D}${libdir} ${B}/libheapprofd_glibc_preload.so
    fi
}

FILES:${PN} += "${libdir}/libheapprofd_glibc_preload.so"
FILES_SOLIBSDEV = ""

# meta-oe's recipe installs tracebox too.
RCONFLICTS:${PN} = "perfetto"
