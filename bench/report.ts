import { median, OURS, type Sample, type Samples } from "./measure.js";

const of = (samples: Sample[], key: keyof Sample) => median(samples.map((sample) => sample[key] ?? Number.NaN));
const time = (seconds: number) =>
  seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
const unlessUnknown = (value: number, format: (value: number) => string) => (Number.isNaN(value) ? "" : format(value));

/** The faster msb's median over ours. */
export function ratio(byContender: Record<string, Sample[]>) {
  const rivals = Object.entries(byContender).filter(([name]) => /^(msb |microsandbox)/.test(name));
  if (rivals.length === 0 || !byContender[OURS]) return Number.NaN;
  return Math.min(...rivals.map(([, samples]) => of(samples, "seconds"))) / of(byContender[OURS], "seconds");
}

export function markdown(title: string, samples: Samples) {
  const rows = Object.entries(samples).flatMap(([step, byContender]) =>
    Object.entries(byContender).map(([name, runs], index) => {
      const seconds = runs.map((run) => run.seconds);
      return [
        index === 0 ? step : "",
        name,
        time(median(seconds)),
        runs.length > 1 ? `${time(Math.min(...seconds))} to ${time(Math.max(...seconds))}` : "one run",
        unlessUnknown(of(runs, "cpuSeconds"), time),
        unlessUnknown(Math.max(...runs.map((run) => run.peakMiB)), (peak) => `${Math.round(peak)} MiB`),
        unlessUnknown(of(runs, "bytes"), (bytes) => `${Number((bytes / 1e6).toPrecision(4))} MB`),
        name === OURS ? unlessUnknown(ratio(byContender), (times) => `**${Number(times.toPrecision(3))}×**`) : "",
      ];
    }),
  );
  const header = ["Step", "Who", "Median", "Spread", "CPU", "Peak", "Archive", "Against the faster msb"];
  return [
    `### ${title}`,
    "",
    ...[header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`),
    "",
  ].join("\n");
}

/** Bars of the medians, one group for each step. */
export function chart(title: string, samples: Samples) {
  const [left, width, row] = [190, 500, 20];
  const longest = Math.max(
    ...Object.values(samples).flatMap((byContender) => Object.values(byContender).map((runs) => of(runs, "seconds"))),
  );
  let y = 30;
  const parts = Object.entries(samples).flatMap(([step, byContender]) => {
    y += 12;
    return Object.entries(byContender).map(([name, runs], index) => {
      const [seconds, top] = [of(runs, "seconds"), (y += row) - row];
      const length = Math.max(1, Math.round((seconds / longest) * width));
      return (
        (index === 0 ? `<text x="12" y="${top + 13}" font-weight="bold">${step}</text>` : "") +
        `<text x="${left - 8}" y="${top + 13}" text-anchor="end">${name}</text>` +
        `<rect x="${left}" y="${top + 2}" width="${length}" height="14" fill="${name === OURS ? "#1a73c8" : "#a9b0b8"}"/>` +
        `<text x="${left + length + 6}" y="${top + 13}">${time(seconds)}</text>`
      );
    });
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="${y + 12}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-size="14" font-weight="bold">${title}</text>
${parts.join("\n")}
</svg>
`;
}
