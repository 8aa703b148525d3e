# The same sources as the recipe names, so every patch has to apply.
TRACEBOX_PERFETTO_URI = "file://${OFFLINE_SOURCES}/perfetto.tar.gz;subdir=${BP};striplevel=1"
TRACEBOX_ANDROID_URI = "file://${OFFLINE_SOURCES}/android-platform-tools.tar.xz"
