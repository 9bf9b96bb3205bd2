import { groupOf, groups } from "./groups.ts";

export interface Result {
  name: string;
  /** Undefined if the test passed. */
  failure: string | undefined;
}

/** The listed cause of a test's failure, if it has one. */
export function causeOf(name: string, failures: Record<string, string>) {
  return Object.entries(failures).find(([part]) => name.includes(part))?.[1];
}

/** The entries that do not name exactly one of all the tests, and so excuse nothing or too much. */
export function unclearEntries(all: string[], failures: Record<string, string>) {
  return Object.keys(failures).filter((part) => all.filter((name) => name.includes(part)).length !== 1);
}

/** Where the tests that ran differ from the list, either way. */
export function surprises(results: Result[], failures: Record<string, string>) {
  return results.flatMap(({ name, failure }) => {
    const listed = causeOf(name, failures) !== undefined;
    if (failure === undefined) return listed ? [`passes, but is listed: ${name}`] : [];
    return listed ? [] : [`fails, but is not listed: ${name}`];
  });
}

/** A line for each group of which a test ran. */
export function scores(results: Result[]) {
  return Object.keys(groups).flatMap((group) => {
    const ran = results.filter(({ name }) => groupOf(name) === group);
    const passed = ran.filter(({ failure }) => failure === undefined);
    return ran.length > 0 ? [`${passed.length} of ${ran.length} ${group} tests passed`] : [];
  });
}
