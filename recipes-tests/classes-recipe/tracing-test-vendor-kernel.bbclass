# SPDX-License-Identifier: MIT
#
# Makes a kernel recipe behave as some vendors' do: it replaces do_configure with one that starts from the
# defconfig, knows nothing of fragments, and switches tracing off. It loads only modules that it signed.

DEPENDS += "openssl-native"

VENDOR_KERNEL_OPTIONS ?= ""

vendor_configure() {
    ${KERNEL_CONFIG_COMMAND}
    ${S}/scripts/config --file ${B}/.config --disable FTRACE --disable PERF_EVENTS --enable DEBUG_INFO_NONE
    for option in MODULE_SIG MODULE_SIG_ALL MODULE_SIG_FORCE ${VENDOR_KERNEL_OPTIONS}; do
        ${S}/scripts/config --file ${B}/.config --enable $option
    done
    oe_runmake -C ${S} O=${B} olddefconfig
}

python () {
    d.setVar("do_configure", "vendor_configure")
}
