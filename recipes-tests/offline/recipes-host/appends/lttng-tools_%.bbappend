# Only its tests use babeltrace2, and it has a UUID generator of its own.
DEPENDS:remove = "babeltrace2 util-linux"
PACKAGECONFIG = ""

# The group "tracing" would take shadow, for the host and for the target. The tests record as root.
DEPENDS:remove = "shadow shadow-native shadow-sysroot"
PACKAGE_WRITE_DEPS:remove = "shadow-native"
USERADDSETSCENEDEPS:class-target = ""
SYSROOTFUNC:class-target = ""
SSTATEPREINSTFUNCS:remove = "useradd_sysroot_sstate"
USERADD_PACKAGES = "none"
GROUPADD_PARAM:none = "tracing"

do_configure:prepend() {
    # The tests take longer to compile than the tools.
    echo "SUBDIRS =" > ${S}/tests/Makefile.am
    # libxml2 2.15 no longer has this call, which converts from UTF-8 to UTF-8.
    sed -i 's/ret = handler->input(.*/memcpy(out_str, in_str, in_len); out_len = in_len; ret = 0;/' \
        ${S}/src/common/config/session-config.c
}
