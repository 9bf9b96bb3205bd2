export function examples(...lines: [command: string, effect: string][]): string {
  return `\nExamples:\n${lines.map(([command, effect]) => `  # ${effect}\n  ${command}`).join("\n\n")}`;
}
