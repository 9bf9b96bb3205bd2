import { median } from "./figures.ts";

const [left, barsWidth, row] = [110, 420, 20];

/** A bar for each contender's median, with a line for its range, of each race's first figure, rates and costs at rest. */
export function drawChart(results: Record<string, Record<string, Record<string, number[]>>>) {
  const parts: string[] = [];
  let y = 0;
  for (const [title, figures] of Object.entries(results)) {
    for (const [figure, byName] of Object.entries(figures).filter(
      ([name, byName], index) => Object.keys(byName).length > 1 && (index === 0 || /\/s|at rest/.test(name)),
    )) {
      parts.push(`<text x="8" y="${(y += 1.6 * row)}" font-weight="bold">${title}: ${figure}</text>`);
      const most = Math.max(...Object.values(byName).flat());
      const x = (value: number) => Math.round((barsWidth * value) / most);
      for (const [name, values] of Object.entries(byName)) {
        const [low, middle, high] = [Math.min(...values), median(values), Math.max(...values)];
        y += row;
        parts.push(
          `<text x="8" y="${y}">${name}</text>`,
          `<rect x="${left}" y="${y - 12}" width="${x(middle)}" height="15" fill="${name === "farlet" ? "#2a6fdb" : "#b4bac4"}"/>`,
          `<path d="M${left + x(low)} ${y - 4.5}H${left + x(high)}" stroke="#000"/>`,
          `<text x="${left + x(high) + 6}" y="${y}">${Number(middle.toPrecision(3))}</text>`,
        );
      }
    }
  }
  const size = `width="${left + barsWidth + 70}" height="${y + row}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">\n<rect ${size} fill="#fff"/>\n${parts.join("\n")}\n</svg>\n`;
}
