// One file, so that only one browser runs at a time. Each page's tests are in the folder beside it.
import { describe } from "vitest";
import { useBrowser } from "../../support/browser.js";
import { contentsTests } from "./dashboard/contents.js";
import { remoteTests } from "./dashboard/remote.js";
import { signInTests } from "./dashboard/sign-in.js";
import { snapshotsTests } from "./dashboard/snapshots.js";
import { workspacesTests } from "./dashboard/workspaces.js";

const open = useBrowser();

describe("signing in", () => {
  signInTests(open);
});
describe("snapshots", () => {
  snapshotsTests(open);
});
describe("inside a snapshot", () => {
  contentsTests(open);
});
describe("the remote", () => {
  remoteTests(open);
});
describe("Workspaces", () => {
  workspacesTests(open);
});
