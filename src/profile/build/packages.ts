/** Shell scripts that drive one system package manager. Each takes its packages as arguments. */
export interface PackageManager {
  /** It takes an argument for a file only by this ending. */
  readonly extension: string;
  readonly install: string;
  readonly installFiles: string;
  /** Prints the installed version of `$name`. */
  readonly version: string;
}

// Pattern-Only keeps apt from reading an unknown name as a regular expression.
const apt = `apt-get update -q
apt-get install -qy --no-install-recommends -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=0 \\
  -o Dpkg::Options::=--force-confold "$@"
apt-get clean`;

const dnf = `dnf install -y --setopt=install_weak_deps=False "$@"
dnf clean all`;

export const PACKAGE_MANAGERS: Readonly<Record<string, PackageManager>> = {
  "apt-get": { extension: "deb", install: apt, installFiles: apt, version: `dpkg-query -Wf '\${Version}' "$name"` },
  apk: {
    extension: "apk",
    install: 'apk add --no-cache "$@"',
    // The declared sha256 stands in for a signature.
    installFiles: 'apk add --no-cache --allow-untrusted "$@"',
    version: `awk -v name="P:$name" '/^P:/ { found = $0 == name } found && sub(/^V:/, "")' /lib/apk/db/installed`,
  },
  dnf: { extension: "rpm", install: dnf, installFiles: dnf, version: `rpm -q --qf '%{EVR}' "$name"` },
};
