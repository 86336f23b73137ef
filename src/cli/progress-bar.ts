import type { SingleBar } from "cli-progress";
import type { Progress } from "../sdk/index.js";
import { formatBytes } from "../text.js";

export interface ProgressBar {
  readonly update: (progress: Progress) => void;
  readonly clear: () => void;
}

/** One line on stderr, drawn only on a terminal. */
export function progressBar(): ProgressBar {
  let loading: Promise<void> | undefined;
  let bar: SingleBar | undefined;
  let latest: Progress | undefined;

  const draw = (): void => {
    if (!bar || !latest) return;
    const { phase, done, total } = latest;
    const payload = { phase, amount: `${formatBytes(done)} of ${formatBytes(total)}` };
    if (bar.isActive) {
      bar.setTotal(total);
      bar.update(done, payload);
    } else {
      bar.start(total, done, payload);
    }
  };

  return {
    update(progress) {
      if (!process.stderr.isTTY) return;
      latest = progress;
      loading ??= import("cli-progress").then(({ default: library }) => {
        const format = "{phase} {bar} {percentage}%  {amount}";
        bar = new library.SingleBar(
          { format, barsize: 30, clearOnComplete: true, linewrap: true },
          library.Presets.shades_classic,
        );
        draw();
      });
      draw();
    },
    clear() {
      latest = undefined;
      bar?.stop();
    },
  };
}
