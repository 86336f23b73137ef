// Fits text to the terminal. What goes to a pipe or a file is never cut or wrapped, so that it can be searched.
import { printable } from "../text.js";

const GAP = "  ";
/** A cell is cut no shorter than this. */
const NARROWEST = 12;

export function terminalWidth(): number {
  return (process.stdout.isTTY && process.stdout.columns) || Infinity;
}

/** Breaks a line between words, so that a digest or a path can still be copied whole. */
export function wrapped(line: string, indent: number): string[] {
  const width = terminalWidth();
  if (line.length <= width) return [line];
  const lines: string[] = [];
  let current = line.slice(0, indent);
  line
    .slice(indent)
    .split(" ")
    .forEach((word, index) => {
      const joined = index === 0 ? current + word : `${current} ${word}`;
      if (joined.length <= width) return void (current = joined);
      if (current.trim()) lines.push(current.trimEnd());
      current = word.padStart(Math.min(width, indent + word.length));
    });
  return [...lines, current];
}

/**
 * Lines of aligned columns. On a narrow terminal the columns in `expendable` go, in that order, and then long cells are
 * cut in the middle. The last column is wrapped instead.
 */
export function table(rows: readonly (readonly string[])[], expendable: readonly number[] = []): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = new Map<number, number>();
  for (const row of cells)
    row.forEach((cell, column) => widths.set(column, Math.max(widths.get(column) ?? 0, cell.length)));
  const widthOf = (column: number): number => widths.get(column) ?? 0;
  const leading = (): number[] => [...widths.keys()].slice(0, -1);
  const indent = (): number => leading().reduce((sum, column) => sum + widthOf(column) + GAP.length, 0);
  const excess = (): number => indent() + Math.min([...widths.values()].at(-1) ?? 0, 2 * NARROWEST) - terminalWidth();

  for (const column of expendable) if (excess() > 0) widths.delete(column);
  while (excess() > 0) {
    const widest = leading().reduce((a, b) => (widthOf(b) > widthOf(a) ? b : a), -1);
    if (widthOf(widest) <= NARROWEST) break;
    widths.set(widest, widthOf(widest) - 1);
  }
  const start = indent();
  return cells.flatMap((row) => {
    const line = [...widths].map(([column, width]) => shortened(row[column] ?? "", width).padEnd(width));
    return wrapped(line.join(GAP).trimEnd(), start);
  });
}

/** Names tend to differ at their ends. */
function shortened(text: string, width: number): string {
  return text.length <= width ? text : `${text.slice(0, width >> 1)}…${text.slice((width >> 1) + 1 - width)}`;
}
