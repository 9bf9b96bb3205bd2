const start = ',"managedFields":[';
const end = ']},"spec":{';

/**
 * The JSON of pods without their managed fields, which cost more to parse than all the rest. Neither mark can lie
 * within a string, whose quotes are escaped. Text in another order than the API server's is left as it is.
 */
export function withoutManagedFields(text: string): string {
  let result = "";
  let done = 0;
  for (let from = text.indexOf(start); from !== -1; from = text.indexOf(start, done)) {
    const to = text.indexOf(end, from);
    if (to === -1 || text.slice(from, to).includes('"name":')) break;
    result += text.slice(done, from);
    done = to + 1;
  }
  return result + text.slice(done);
}
