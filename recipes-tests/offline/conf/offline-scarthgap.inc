# What scarthgap needs beside offline.inc.
DISTRO_FEATURES_DEFAULT = "ipv4"
DISTRO_FEATURES_BACKFILL_CONSIDERED += "gobject-introspection-data ldconfig pulseaudio"
MACHINE_FEATURES_BACKFILL_CONSIDERED += "qemu-usermode"

INHERIT += "offline-no-backports"
OFFLINE_SOURCE_NAME:pn-gcc-source-13.4.0 = "gcc"
BINV:forcevariable = "13.3.0"
PV:pn-linux-offline = "6.1"

# Nothing links with gold, which takes longer to compile than the rest of binutils.
LDGOLD = "--disable-gold"

# The mirror does not serve the source of pkg-config.
PROVIDES:append:pn-pkgconf-native = " pkgconfig-native"
PREFERRED_PROVIDER_pkgconfig-native = "pkgconf-native"

# Here GN is built by the layer's own recipe.
HOSTTOOLS:remove = "gn"

HOSTTOOLS += "xz"
IMAGE_FSTYPES:remove = "tar.bz2"

# Python 3.13 has no module that needs the first two, and GCC has the third's operations built in.
DEPENDS:remove = "libnsl2 libnsl2-native libtirpc libtirpc-native libatomic-ops"
VIRTUAL-RUNTIME_dev_manager = "busybox-mdev"

# No test of this release needs OpenSSL, or looks into tracebox.
DEPENDS:remove:pn-python3 = "openssl"
RRECOMMENDS:python3-crypt:remove:pn-python3 = "openssl ca-certificates"
FULL_OPTIMIZATION:pn-tracebox = "-O2 -g1 ${DEBUG_PREFIX_MAP}"

# Python 3.13 needs these to start, and the manifest of 3.12 does not know them.
OFFLINE_PYTHON_CORE = "_colorize.py _opcode_metadata.py fnmatch.py glob.py pathlib"
