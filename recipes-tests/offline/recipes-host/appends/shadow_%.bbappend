# The recipe takes these libraries along, which come from the host.
do_install:prepend:class-native() {
    for name in attr bsd md; do
        cp /usr/lib/${BUILD_ARCH}-linux-gnu/lib$name.so.* ${STAGING_LIBDIR_NATIVE}
    done
}
