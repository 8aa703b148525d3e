# SPDX-License-Identifier: MIT
#
# Makes a kernel recipe behave as some vendors' do: it replaces do_configure with one that starts from the
# defconfig, knows nothing of fragments, and switches tracing off. Its modules are compressed.

vendor_configure() {
    ${KERNEL_CONFIG_COMMAND}
    ${S}/scripts/config --file ${B}/.config --disable FTRACE --disable PERF_EVENTS --enable DEBUG_INFO_NONE \
        --enable MODULE_COMPRESS --enable MODULE_COMPRESS_ALL --enable MODULE_COMPRESS_GZIP --enable MODULE_DECOMPRESS
    oe_runmake -C ${S} O=${B} olddefconfig
}

python () {
    d.setVar("do_configure", "vendor_configure")
}
