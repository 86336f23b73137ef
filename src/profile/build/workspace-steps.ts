import { join } from "node:path";
import { WORKSPACE_ROOT, type WorkspaceRecord } from "../../workspace/types.js";
import { clone } from "./clone.js";
import { INPUT_MOUNT } from "./guest.js";
import type { Steps, Versions } from "./steps.js";

const REPOS_ROOT = `${WORKSPACE_ROOT}/repos`;

// The host's umask must not decide who can read the checkouts.
const COPY_CHECKOUTS = `mkdir -p ${WORKSPACE_ROOT}
cp -RP ${INPUT_MOUNT}/repos ${WORKSPACE_ROOT}/
chmod -R go=u-w ${REPOS_ROOT}
chown -hR "$1" ${REPOS_ROOT}
chown "$1" ${WORKSPACE_ROOT}`;

const RUN_SCRIPT = `command -v bash >/dev/null || { echo 'A setup script needs bash: add it to the profile.'; exit 127; }
export MSBSNAP_WORKSPACE_ROOT=${WORKSPACE_ROOT} MSBSNAP_REPOS_ROOT=${REPOS_ROOT}
cd ${WORKSPACE_ROOT}
exec bash -euo pipefail -c "$1" setup`;

export function workspaceSteps({ repos, setupScript }: WorkspaceRecord): Steps {
  const commits: Versions = {};
  return {
    async prepare(log, inputs) {
      for (const repo of repos) {
        const folder = join(inputs, repo.checkoutPath);
        commits[`git ${repo.checkoutPath}`] = await log.step(`clone ${repo.repo}`, (step) => clone(repo, folder, step));
      }
    },

    async run(log, guest) {
      await log.step("copy the checkouts", async (step) => {
        const owner = await guest.ask(step, { script: 'echo "$(id -u):$(id -g)"' });
        await guest.run(step, { script: COPY_CHECKOUTS, args: owner, root: true });
      });
      if (setupScript) {
        await log.step("setup script", (step) => guest.run(step, { script: RUN_SCRIPT, args: [setupScript] }));
      }
      return commits;
    },
  };
}
