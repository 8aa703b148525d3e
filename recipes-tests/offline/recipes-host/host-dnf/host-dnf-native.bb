SUMMARY = "Assembles root file systems with the Debian host's own dnf, rpm and createrepo_c"
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

PROVIDES = "createrepo-c-native dnf-native"
INHIBIT_DEFAULT_DEPS = "1"
S = "${OFFLINE_UNPACKDIR}"

inherit native

do_install() {
    install -d ${D}${bindir}
    printf '#!/bin/sh\nexec /usr/bin/createrepo_c "$@"\n' > ${D}${bindir}/createrepo_c
    printf '#!/bin/sh\nexec /usr/bin/rpm "$@"\n' > ${D}${bindir}/rpm
    # OE-Core's own rpm runs the scripts of packages on the host, with $D set. Debian's would run them inside the root.
    cat > ${D}${bindir}/dnf <<'END'
#!/bin/sh
installed() {
    [ -z "$D" ] || rpm --root "$D" -qa --queryformat '%{dbinstance} %{name}\n' | sort -n | cut -d' ' -f2
}
before=$(installed)
/usr/bin/dnf --setopt=tsflags=noscripts --setopt=ignorearch=true --releasever=none "$@" || exit
for package in $(installed | grep -vxF "$before"); do
    for script in PREIN POSTIN; do
        sh -c "$(rpm --root "$D" -q --queryformat "%|$script?{%{$script}}|" "$package")" "$package" 1 ||
            echo "Error in $script scriptlet in rpm package $package"
    done
done
END
    chmod +x ${D}${bindir}/*
}
