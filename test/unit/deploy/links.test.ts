import { existsSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const root = new URL("../../../", import.meta.url);
const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(new URL("docs", root), { recursive: true, encoding: "utf8" }).flatMap((name) =>
    name.endsWith(".md") ? `docs/${name}` : [],
  ),
];
const prose = (url: URL) => readFileSync(url, "utf8").replace(/```.*?```/gs, "");
const anchorOf = (heading: string) =>
  `#${heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-")}`;

test.each(pages)("every link of %s leads somewhere", (page) => {
  const links = Array.from(
    prose(new URL(page, root)).matchAll(/\]\(([^):]+)\)/g),
    ([, link]) => new URL(link, new URL(page, root)),
  );
  const hasAnchor = (link: URL) =>
    Array.from(prose(link).matchAll(/^#+ (.*)/gm), ([, heading]) => anchorOf(heading)).includes(link.hash);
  expect(links.filter((link) => !existsSync(link) || (link.hash && !hasAnchor(link))).map(String)).toEqual([]);
});
