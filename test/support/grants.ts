/** Each thing that the roles among these objects allow, sorted, such as `list secrets in shop`. */
export function grantsIn(objects: { kind: string; metadata: { namespace?: string }; rules?: object[] }[]) {
  const grants = objects.flatMap(({ metadata: { namespace }, rules = [] }) =>
    (rules as Record<string, string[]>[]).flatMap(
      ({ apiGroups: [group], resources: [resource], resourceNames = [], verbs }) =>
        verbs.map((verb) =>
          [
            verb,
            group ? `${resource}.${group}` : resource,
            ...resourceNames,
            ...(namespace ? ["in", namespace] : []),
          ].join(" "),
        ),
    ),
  );
  return [...new Set(grants)].sort();
}
