# Leaves out the backports of security fixes. A long-lived release has so many that one may apply to the staged source
# while another that it needs does not. Those of the build's own tools and of GCC give no such trouble.

python () {
    if bb.data.inherits_class("native", d) or d.getVar("PN").startswith(("gcc", "libgcc")):
        return
    uris = (d.getVar("SRC_URI") or "").split()
    backports = [uri for uri in uris if uri.startswith("file://") and "CVE-" in uri]
    if backports:
        d.setVar("SRC_URI:remove", " ".join([d.getVar("SRC_URI:remove") or "", *backports]))
}
