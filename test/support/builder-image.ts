import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT, tempDir } from "./home.js";
import { packImage } from "./msb.js";
import { must } from "./process.js";
import { busyboxRoot } from "./vm.js";

export const BUILDER_IMAGE = "localhost/builder:test";

const PROGRAMS = [
  ...["apt-get", "bash", "diff", "dpkg", "dpkg-deb", "dpkg-query", "dpkg-split", "tar"].map(
    (name) => `/usr/bin/${name}`,
  ),
  ...["copy", "file", "store"].map((name) => `/usr/lib/apt/methods/${name}`),
  "/sbin/ldconfig",
];
const FOLDERS = `etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d srv/apt srv/npm var/log/apt var/tmp
  var/cache/apt/archives/partial var/lib/apt/lists/partial var/lib/dpkg/info var/lib/dpkg/updates home/dev`;

function put(root: string, path: string, content: string, mode = 0o644) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content, { mode });
}

export const sha256 = (data: Buffer) => createHash("sha256").update(data).digest("hex");

/** Makes a Debian package with one command, which prints the package's name and version. */
export async function makeDeb(folder: string, name: string, version: string, depends?: string) {
  const tree = join(tempDir(), "tree");
  const control = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: test\nDescription: test\n${
    depends ? `Depends: ${depends}\n` : ""
  }`;
  put(tree, "DEBIAN/control", control);
  put(tree, `usr/bin/${name}`, `#!/bin/sh\necho ${name} ${version}\n`, 0o755);
  const file = join(folder, `${name}.deb`);
  await must("dpkg-deb", ["--root-owner-group", "-Zgzip", "--build", tree, file]);
  const data = readFileSync(file);
  return { data, index: `${control}Filename: ./${name}.deb\nSize: ${data.length}\nSHA256: ${sha256(data)}\n` };
}

/**
 * An image with this machine's real apt, dpkg, bash, Node and npm over busybox, and the user `dev`. Its apt repository
 * has `greeter`, which depends on `libgreet`; /srv/npm has `shout.tgz`. Gives the path of the cached archive.
 */
export async function builderImage() {
  const key = sha256(Buffer.from(readFileSync(import.meta.filename, "utf8") + process.version)).slice(0, 12);
  const cached = join(ROOT, ".cache/images", `builder-${key}.tar`);
  if (existsSync(cached)) return cached;

  const root = await busyboxRoot();
  const copy = (from: string, to = from) => cpSync(realpathSync(from), join(root, to), { recursive: true });
  for (const folder of FOLDERS.split(/\s+/)) mkdirSync(join(root, folder), { recursive: true });
  const libraries = await must("sh", ["-c", 'ldd "$@" || :', "sh", process.execPath, ...PROGRAMS]);
  for (const file of new Set([...PROGRAMS, ...(libraries.match(/\/\S+(?= \(0x)/g) ?? [])])) copy(file);
  copy("/usr/share/dpkg");
  copy(process.execPath, "usr/bin/node");
  const npm = realpathSync((await must("sh", ["-c", "command -v npm"])).trim());
  copy(join(npm, "../.."), "usr/lib/npm");
  for (const folder of ["docs", "man"]) rmSync(join(root, "usr/lib/npm", folder), { recursive: true, force: true });
  put(root, "usr/bin/npm", '#!/bin/sh\nexec node /usr/lib/npm/bin/npm-cli.js "$@"\n', 0o755);

  put(root, "etc/passwd", "root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/home/dev:/bin/sh\n");
  put(root, "etc/group", "root:x:0:\ndev:x:1000:\n");
  put(root, "var/lib/dpkg/status", "");
  put(root, "etc/apt/sources.list", "deb [trusted=yes] file:/srv/apt ./\n");
  put(root, "etc/apt/apt.conf.d/test", 'APT::Sandbox::User "root";\nAcquire::Languages "none";\n');
  const repository = join(root, "srv/apt");
  const packages = [
    await makeDeb(repository, "libgreet", "1.0"),
    await makeDeb(repository, "greeter", "2.1-1", "libgreet"),
  ];
  put(repository, "Packages", packages.map(({ index }) => index).join("\n"));

  const shout = tempDir();
  put(shout, "package/package.json", JSON.stringify({ name: "shout", version: "3.0.0", bin: "shout.sh" }));
  put(shout, "package/shout.sh", "#!/bin/sh\ntr a-z A-Z\n", 0o755);
  await must("tar", ["-czf", join(root, "srv/npm/shout.tgz"), "-C", shout, "package"]);

  await must("chmod", ["755", root]);
  mkdirSync(dirname(cached), { recursive: true });
  cpSync(await packImage(BUILDER_IMAGE, [root], { User: "dev" }), `${cached}.${process.pid}`);
  renameSync(`${cached}.${process.pid}`, cached);
  return cached;
}
