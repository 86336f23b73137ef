// oxlint-disable no-control-regex -- these are the characters to find
/** A string such as a title or a link, a control sequence such as a colour, or any shorter escape. */
const ESCAPE = /\x1b(?:[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\[[0-?]*[ -/]*[@-~]?|[ -/]*[0-~])/g;
const OTHER_CONTROL = /[^\P{Cc}\t\n]|\p{Bidi_Control}/gu;

/** What a terminal would be left showing, without colours. Of a line that was drawn again and again, the last state. */
export function plainText(output: string): string {
  const lines = output.replace(ESCAPE, "").split("\n");
  return lines.map((line) => (line.split("\r").findLast(Boolean) ?? "").replace(OTHER_CONTROL, "")).join("\n");
}
