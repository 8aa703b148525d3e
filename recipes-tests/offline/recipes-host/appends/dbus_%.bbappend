# Meson 1.0 does not find it under the name that the cross file gives.
export PKG_CONFIG = "pkg-config"
