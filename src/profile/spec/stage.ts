import { hash } from "node:crypto";
import validVersion from "semver/functions/valid.js";
import { sortedBy } from "../../artifact/canonical.js";
import { shortDigest } from "../../artifact/digest.js";
import type { Plan } from "./plan.js";
import type { PostinstallCommand, StageKind } from "../types.js";
import { cloneUrl, isCommit } from "../../workspace/recipe.js";
import type { WorkspaceRecord } from "../../workspace/types.js";

/** Raise this when the same inputs start to give a different disk. */
const HASH_VERSION = 1;

export interface BaseImage {
  readonly digest: string;
  /** As in `linux/amd64`. */
  readonly platform: string;
}

/** Whose snapshot it is. This outlasts edits, so that one build can be compared with the one before. */
export interface Owner {
  readonly file: string | null;
  readonly name: string | null;
  readonly workspace: string | null;
}

/** One snapshot to find or build. */
export interface Stage {
  readonly kind: StageKind;
  readonly owner: Owner;
  readonly hash: string;
  /** Each hashed input in words, for telling the user which one changed. */
  readonly inputs: Readonly<Record<string, string>>;
  readonly floating: readonly string[];
}

export function profileStage(plan: Plan, image: BaseImage, epoch: string): Stage {
  const content = {
    network: plan.network,
    diskMiB: plan.diskMiB,
    env: plan.env.map(({ name, value }) => [name, value]),
    files: plan.files.map(({ path, sha256, executable }) => [path, sha256, executable]),
    system: plan.system,
    downloads: plan.downloads.map(({ sha256 }) => sha256),
    npm: plan.npm.map((item) => [item.package, item.version]),
    postinstall: plan.postinstall.map(({ cmd, args, sudo }) => [cmd, args, sudo]),
  };
  // With neither a file nor a name, a profile is known only by what it declares.
  const name = plan.file ? null : (plan.name ?? hashOf([plan.image, content]));
  return {
    kind: "profile",
    owner: { file: plan.file, name, workspace: null },
    hash: hashOf({ version: HASH_VERSION, image: image.digest, platform: image.platform, epoch, ...content }),
    inputs: Object.fromEntries([
      ["image", `${shortDigest(image.digest)} ${image.platform}`],
      ["network", plan.network ? "on" : "off"],
      ["disk", `${plan.diskMiB} MiB`],
      ...(epoch ? [["epoch", epoch]] : []),
      ...plan.env.map((item) => [`env ${item.name}`, fingerprint(item.value)]),
      ...plan.files.map((file) => [
        `file ${file.path}`,
        shortDigest(file.sha256) + (file.executable ? " executable" : ""),
      ]),
      ...plan.system.map((item) => [`system ${item}`, ""]),
      ...plan.downloads.map((item) => [`system ${shortDigest(item.sha256)}`, ""]),
      ...plan.npm.map((item) => [`npm ${item.package}`, item.version]),
      ...plan.postinstall.map((command, index) => [`postinstall ${index + 1}`, commandLine(command)]),
    ]),
    floating: [
      ...plan.system.map((item) => `system ${item}`),
      ...plan.npm.filter((item) => !isExact(item.version)).map((item) => `npm ${item.package}`),
      ...plan.postinstall.flatMap((command, index) => (command.pinned ? [] : `postinstall ${index + 1}`)),
    ],
  };
}

export function workspaceStage(profile: Stage, workspace: WorkspaceRecord): Stage {
  const { repos, setupScript: script } = workspace;
  return {
    kind: "workspace",
    owner: { ...profile.owner, workspace: workspace.id },
    hash: hashOf({ profile: profile.hash, ...workspaceContent(workspace) }),
    inputs: Object.fromEntries([
      ...Object.entries(profile.inputs),
      ...repos.map((repo) => [repo.checkoutPath, cloneUrl(repo) + (repo.ref ? `#${repo.ref}` : "")]),
      ...(script ? [["setup script", fingerprint(script)]] : []),
    ]),
    floating: [
      ...repos.filter((repo) => !isCommit(repo.ref)).map((repo) => repo.checkoutPath),
      ...(script ? ["setup script"] : []),
    ],
  };
}

/** The part of a recipe that affects the disk. */
export function workspaceContent({ repos, setupScript }: WorkspaceRecord): object {
  return { repos: sortedBy(repos, (repo) => repo.checkoutPath).map((repo) => [cloneUrl(repo), repo.ref]), setupScript };
}

/** What differs between two sets of inputs, or of versions. */
export function differences(before: Stage["inputs"], after: Stage["inputs"]): string[] {
  return Object.keys({ ...after, ...before }).flatMap((key) => {
    if (before[key] === after[key]) return [];
    if (before[key] === undefined) return `added ${key} ${after[key]}`.trimEnd();
    if (after[key] === undefined) return `removed ${key} ${before[key]}`.trimEnd();
    return `changed ${key} from ${before[key]} to ${after[key]}`;
  });
}

export function commandLine({ cmd, args, sudo }: Required<PostinstallCommand>): string {
  const words = args.map((word) => (/^[\w./:=@-]+$/.test(word) ? word : JSON.stringify(word)));
  return [cmd, ...words, ...(sudo ? ["(as root)"] : [])].join(" ");
}

export function hashOf(value: unknown): string {
  return hash("sha256", JSON.stringify(value));
}

function isExact(selector: string): boolean {
  return validVersion(selector.replace(/^=\s*/, "")) !== null;
}

/** Stands for text that is too long, or too private, to show. */
function fingerprint(text: string): string {
  return shortDigest(hashOf(text));
}
